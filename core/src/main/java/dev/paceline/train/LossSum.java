package dev.paceline.train;

import dev.paceline.error.InvalidArgumentException;
import java.io.Serializable;

/**
 * A loss kept as a fraction, so that batches of any size and weight add up exactly.
 *
 * @param sum each example's loss times its weight, added up
 * @param denominator what makes the sum a mean: the total weight, or a count of examples or tokens
 */
public record LossSum(double sum, double denominator) implements Serializable {
  /** The loss of no examples. */
  public static final LossSum ZERO = new LossSum(0, 0);

  public LossSum {
    if (!Double.isFinite(denominator) || denominator < 0) {
      throw new InvalidArgumentException(
          "a loss's denominator must be finite and not negative, but is " + denominator);
    }
  }

  /** Returns the loss of both sets of examples. */
  public LossSum plus(LossSum other) {
    return new LossSum(sum + other.sum, denominator + other.denominator);
  }

  /** Returns the sum over the denominator: NaN for no examples. */
  public double mean() {
    return sum / denominator;
  }
}
