package dev.paceline.train.internal;

import dev.paceline.train.Evaluation;
import org.jspecify.annotations.Nullable;

/**
 * Hears of the moments at which a fit can be saved, on the fit's thread. Under the mirrored
 * strategy, either all workers make a call, or the chief does inside a call of the group.
 */
public interface Saver {
  /** For a trainer without checkpoints. */
  Saver NONE = new Saver() {};

  /** The fit's variables exist, and it has not yet taken a step in this process. */
  default void begun() {}

  /** This process is about to run callbacks, perhaps in place of a chief that has died. */
  default void beforeCallbacks() {}

  /** The fit holds this many steps, and goes on. It is cheap unless a save is due. */
  default void stepApplied(long steps) {}

  /** The weights stand still, and the fit goes on. */
  default void validated(long steps, Evaluation evaluation) {}

  /** Saves whatever is applied by now, and waits until that is durable. */
  default void saveNow(@Nullable Evaluation ofTheseWeights) {}
}
