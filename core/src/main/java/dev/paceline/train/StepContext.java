package dev.paceline.train;

import java.util.Set;

/**
 * What a model is told about one pass in training mode.
 *
 * @param seed for dropout and the like; it is derived from the trainer's seed and the step, so a
 *     step that runs again after a failure draws the same numbers
 * @param trainable the parameters that need a gradient; gradients of the others are ignored
 */
public record StepContext(long seed, Set<String> trainable) {
  public StepContext {
    trainable = Set.copyOf(trainable);
  }
}
