package dev.paceline.collective.internal.elastic;

import dev.paceline.strategy.internal.Wish;
import dev.paceline.transport.internal.wire.Failure;
import java.io.Serializable;
import org.jspecify.annotations.Nullable;

/**
 * How a run ended, the same on every worker.
 *
 * @param fingerprint the hash of the work's description
 * @param stopped whether a listener asked to stop
 * @param wish what notices asked for in its last round of work, which may have left some undone
 */
public record Outcome(
    int fingerprint, @Nullable Object value, boolean stopped, @Nullable Failure failure, Wish wish)
    implements Serializable {
  Outcome with(Wish asked) {
    return new Outcome(fingerprint, value, stopped, failure, asked);
  }
}
