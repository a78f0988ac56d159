package dev.paceline.train;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.Tensor;

/**
 * A change to non-trainable state: {@code state = keep * state + addend}.
 *
 * <p>A model reports the rule rather than the new value because other workers may change the state
 * while it computes. Writing a value would erase their changes, and adding a difference taken from
 * a stale value can push a variance below zero. The rule is applied to whatever the state holds
 * when the step commits.
 *
 * @param keep from 0 to 1; for integer state, one of the two
 * @param addend a tensor of the state's type and shape
 */
public record StateUpdate(double keep, Tensor addend) {
  public StateUpdate {
    if (!(keep >= 0 && keep <= 1)) {
      throw new InvalidArgumentException("a state update keeps from 0 to 1, not " + keep);
    }
    if (keep != 0 && keep != 1 && !addend.dtype().isFloating()) {
      throw new InvalidArgumentException(
          "state of type " + addend.dtype() + " can be added to or replaced, but not averaged");
    }
  }

  /** Returns {@code state = decay * state + (1 - decay) * observed}. */
  public static StateUpdate movingAverage(Tensor observed, double decay) {
    return new StateUpdate(decay, observed.mul(1 - decay));
  }

  /** Returns {@code state += amount}. */
  public static StateUpdate add(Tensor amount) {
    return new StateUpdate(1, amount);
  }

  /** Returns {@code state = value}; of concurrent steps, the last to commit wins. */
  public static StateUpdate replace(Tensor value) {
    return new StateUpdate(0, value);
  }

  /** Returns what the state becomes. */
  public Tensor applyTo(Tensor state) {
    if (keep == 0) {
      return addend;
    }
    return (keep == 1 ? state : state.mul(keep)).add(addend);
  }

  /** Returns one update with the effect of this one and then the next. */
  public StateUpdate andThen(StateUpdate next) {
    return new StateUpdate(keep * next.keep, next.applyTo(addend));
  }
}
