package dev.paceline.train.internal;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.strategy.Strategy;
import dev.paceline.train.Model;
import dev.paceline.train.Weights;

/** Picks the {@link Backend} for a strategy. */
public final class Backends {
  private Backends() {}

  /** Returns a backend that starts from these weights, unless the running job already has some. */
  @SuppressWarnings("DoNotCallSuggester")
  public static Backend open(Strategy strategy, Model model, Weights initial) {
    throw new InvalidArgumentException("a trainer cannot run under " + strategy);
  }
}
