package dev.paceline.checkpoint;

import java.io.Serializable;
import java.net.URI;
import java.time.Duration;

/**
 * A save that has finished.
 *
 * @param pause how long its caller, and training, waited for the copy in memory
 * @param total from its start until the checkpoint was durable
 */
public record Saved(URI location, long step, Duration pause, Duration total)
    implements Serializable {}
