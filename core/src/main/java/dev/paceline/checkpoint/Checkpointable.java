package dev.paceline.checkpoint;

import dev.paceline.checkpoint.internal.Keeper;

/** What a checkpoint is taken of and loaded into. Every strategy is one, and nothing else is. */
public interface Checkpointable {
  /** Not API: how this package reaches the strategy's state. */
  Keeper keeper();
}
