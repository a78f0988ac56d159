package dev.paceline.collective;

import dev.paceline.tensor.Tensor;

/**
 * One worker's part in one step of an {@link ElasticLoop}. Whatever is added is copied at once.
 * Repeated calls add up, so a part too large for memory can be computed in pieces.
 */
public interface Share {
  /** The step, which should decide the global batch. */
  long step();

  /** Which of the {@link #parts} of that batch falls to this worker, from 0. */
  int part();

  /** How many workers take this step. It may exceed the number of examples. */
  int parts();

  /**
   * Adds to the loss. A step whose denominators total zero counts, and changes nothing.
   *
   * @param sum each example's loss times its weight, added up
   * @param denominator what makes that sum a mean, such as the number of examples or tokens
   */
  void addLoss(double sum, double denominator, long examples);

  /** Adds a gradient of the loss's sum. The optimizer gets all of them over all denominators. */
  void addGradient(ElasticVariable variable, Tensor gradient);

  /**
   * Asks for {@code variable = keep * variable + addend}. The workers' requests are averaged,
   * weighted by their denominators, and integers are then rounded. With a {@code keep} of 1 the
   * variable is a counter, and the addends are added up.
   */
  void updateStatistic(ElasticVariable variable, double keep, Tensor addend);
}
