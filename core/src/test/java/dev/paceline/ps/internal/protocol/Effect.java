package dev.paceline.ps.internal.protocol;

import dev.paceline.ps.internal.wire.StepName;
import java.util.List;

/** What a step or a plain write does: it adds itself to the history of each of these shards. */
final class Effect {
  final StepName name;
  final List<Integer> shards;
  boolean isAcknowledged;

  /** Whether someone was told that it will never happen. */
  boolean isCancelled;

  Effect(StepName name, List<Integer> shards) {
    this.name = name;
    this.shards = shards;
  }
}
