package dev.paceline.optim;

import dev.paceline.error.InvalidArgumentException;
import java.io.Serializable;

/**
 * An update rule with its settings, following PyTorch's formulas and defaults.
 *
 * <p>An optimizer is an immutable value and holds no state. Momentum and the count of updates live
 * beside each variable, so one optimizer can serve many variables and be captured by a step.
 *
 * {@snippet :
 * Optimizer.sgd(0.1).momentum(0.9).nesterov(true);
 * Optimizer.adamW(Schedule.cosine(1e-3, 4_500).withWarmUp(190)).weightDecay(0.05);
 * }
 */
public sealed interface Optimizer extends Serializable {
  /** The learning rate, as a function of the number of updates that a variable has had. */
  Schedule schedule();

  /** Plain gradient descent at a constant rate. */
  static Sgd sgd(double rate) {
    return sgd(Schedule.constant(rate));
  }

  /** Plain gradient descent. */
  static Sgd sgd(Schedule schedule) {
    return new Sgd(schedule, 0, false, 0);
  }

  /** Adam at a constant rate. */
  static Adam adam(double rate) {
    return adam(Schedule.constant(rate));
  }

  /** Adam with betas of 0.9 and 0.999, an epsilon of 1e-8 and no weight decay. */
  static Adam adam(Schedule schedule) {
    return new Adam(schedule, 0.9, 0.999, 1e-8, 0, false);
  }

  /** AdamW at a constant rate. */
  static Adam adamW(double rate) {
    return adamW(Schedule.constant(rate));
  }

  /** Adam with a decoupled weight decay of 0.01. */
  static Adam adamW(Schedule schedule) {
    return new Adam(schedule, 0.9, 0.999, 1e-8, 0.01, true);
  }

  /**
   * Stochastic gradient descent.
   *
   * <pre>
   * g = g + weightDecay * w
   * b = momentum * b + g
   * w = w - rate * (nesterov ? g + momentum * b : b)
   * </pre>
   */
  record Sgd(Schedule schedule, double momentum, boolean nesterov, double weightDecay)
      implements Optimizer {
    public Sgd {
      Settings.requireFraction("momentum", momentum);
      Settings.requireNonNegative("weight decay", weightDecay);
      if (nesterov && momentum == 0) {
        throw new InvalidArgumentException("Nesterov momentum needs a momentum; set that first");
      }
    }

    /** A copy that keeps this share of its velocity at each update. */
    public Sgd momentum(double momentum) {
      return new Sgd(schedule, momentum, nesterov, weightDecay);
    }

    /** A copy with or without Nesterov's look-ahead. */
    public Sgd nesterov(boolean nesterov) {
      return new Sgd(schedule, momentum, nesterov, weightDecay);
    }

    /** A copy that adds this multiple of the weights to the gradient. */
    public Sgd weightDecay(double weightDecay) {
      return new Sgd(schedule, momentum, nesterov, weightDecay);
    }
  }

  /**
   * Adam, or AdamW if the weight decay is {@code decoupled}. Updates count from t = 1.
   *
   * <pre>
   * decoupled ? w = w * (1 - rate * weightDecay) : g = g + weightDecay * w
   * m = beta1 * m + (1 - beta1) * g
   * v = beta2 * v + (1 - beta2) * g * g
   * w = w - rate * (m / (1 - beta1^t)) / (sqrt(v / (1 - beta2^t)) + epsilon)
   * </pre>
   */
  record Adam(
      Schedule schedule,
      double beta1,
      double beta2,
      double epsilon,
      double weightDecay,
      boolean decoupled)
      implements Optimizer {
    public Adam {
      Settings.requireFraction("beta1", beta1);
      Settings.requireFraction("beta2", beta2);
      // With an epsilon that float32 rounds to 0, a zero gradient would turn its weight into NaN.
      Settings.require(epsilon >= 1e-30, "epsilon", "at least 1e-30", epsilon);
      Settings.requireNonNegative("epsilon", epsilon);
      Settings.requireNonNegative("weight decay", weightDecay);
    }

    /** A copy with other decay rates for the first and second moments. */
    public Adam betas(double beta1, double beta2) {
      return new Adam(schedule, beta1, beta2, epsilon, weightDecay, decoupled);
    }

    /** A copy with another term added to the denominator. */
    public Adam epsilon(double epsilon) {
      return new Adam(schedule, beta1, beta2, epsilon, weightDecay, decoupled);
    }

    /** A copy with another weight decay. */
    public Adam weightDecay(double weightDecay) {
      return new Adam(schedule, beta1, beta2, epsilon, weightDecay, decoupled);
    }
  }
}
