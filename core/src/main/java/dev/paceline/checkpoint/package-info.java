/**
 * Saving and restoring a job's state. Start at {@link dev.paceline.checkpoint.CheckpointManager}.
 */
@NullMarked
package dev.paceline.checkpoint;

import org.jspecify.annotations.NullMarked;
