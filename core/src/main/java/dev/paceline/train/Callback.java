package dev.paceline.train;

/**
 * Hears how a fit is going. Callbacks run on the chief alone, one at a time, on the thread that
 * called {@link Trainer#fit}. One that throws fails the fit.
 *
 * @param <R> what is reported
 */
@FunctionalInterface
public interface Callback<R> {
  /** Receives a report, and may stop the fit. */
  void accept(R report, Control fit);

  /** A callback's hold on the running fit. */
  interface Control {
    /** Starts no more steps. Those already under way finish, and are reported. */
    void stop();
  }

  /**
   * A step was applied.
   *
   * @param step how many steps of this fit are now applied
   * @param epoch the epoch of the step's batch, from 0
   * @param loss the mean loss of that batch
   * @param examples the size of that batch
   */
  record Step(long step, long epoch, double loss, long examples) {}

  /**
   * Every batch of an epoch was applied.
   *
   * @param epoch from 0
   * @param step how many steps of this fit are now applied
   * @param loss the mean loss over those of the epoch's steps that this process saw
   */
  record Epoch(long epoch, long step, double loss) {}

  /**
   * The validation data was evaluated.
   *
   * @param step how many steps of this fit the evaluated weights hold
   */
  record Validation(long step, Evaluation evaluation) {}

  /**
   * A fit goes on from a checkpoint, or from where an earlier chief left it.
   *
   * @param step how many steps of this fit the weights hold
   */
  record Resume(long step) {}
}
