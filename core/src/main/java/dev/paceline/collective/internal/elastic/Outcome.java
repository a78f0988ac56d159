package dev.paceline.collective.internal.elastic;

import dev.paceline.transport.internal.wire.Failure;
import java.io.Serializable;
import org.jspecify.annotations.Nullable;

/**
 * How a run ended, the same on every worker.
 *
 * @param fingerprint the hash of the work's description
 * @param stopped whether a listener asked to stop
 */
public record Outcome(
    int fingerprint, @Nullable Object value, boolean stopped, @Nullable Failure failure)
    implements Serializable {}
