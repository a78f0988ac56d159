package dev.paceline.strategy.internal;

import dev.paceline.optim.Optimizer;

/** What an update does with its operand. */
public sealed interface Operation {
  /** The operations that need no state. */
  enum Plain implements Operation {
    ASSIGN,
    ADD,
    SUBTRACT
  }

  /** An optimizer's step. The operand, multiplied by the scale, is the gradient. */
  record Descend(Optimizer optimizer, double scale) implements Operation {}
}
