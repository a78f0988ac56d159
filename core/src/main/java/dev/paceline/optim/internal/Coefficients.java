package dev.paceline.optim.internal;

import dev.paceline.optim.Optimizer;

/**
 * The scalars of one update, worked out once for all its elements. They are overwritten for each
 * update, so that applying one allocates nothing. Every variant of a rule is the same arithmetic
 * with other coefficients, and one loop serves them all.
 */
final class Coefficients {
  /**
   * The state of a unit whose gradient stays zero decays into denormals, where arithmetic is many
   * times slower, and rounding keeps it there for good. So velocities and first moments below these
   * become zero, with a margin that keeps their products with a rate normal too.
   */
  static final float TINY_FLOAT = 0x1p-100f;

  static final double TINY_DOUBLE = 0x1p-900;

  /** The gradient in use is {@code gradientScale * g + coupledDecay * w}. */
  double gradientScale;

  double coupledDecay;

  /** The weights are multiplied by this before Adam's step. */
  double shrink;

  /** What the velocity or first moment keeps of itself. */
  double beta1;

  double beta2;
  double epsilon;

  /** What multiplies the velocity or first moment, and the gradient, in the step. */
  double stateRate;

  double gradientRate;

  /** Removes the bias from the root of the second moment. */
  double rootCorrection;

  // FTRL's. Its sums of squares are raised to the exponent, and the ridge is added to its divisor.
  double exponent;
  double l1;
  double ridge;

  /** Prepares the update that follows {@code updates} earlier ones. */
  void set(Optimizer optimizer, long updates, double gradientScale, boolean sparse) {
    this.gradientScale = gradientScale;
    double rate = optimizer.schedule().rate(updates);
    switch (optimizer) {
      case Optimizer.Sgd sgd -> {
        coupledDecay = sgd.weightDecay();
        beta1 = sgd.momentum();
        stateRate = sgd.nesterov() ? rate * beta1 : rate;
        gradientRate = sgd.nesterov() || beta1 == 0 ? rate : 0;
      }
      case Optimizer.Adam adam -> {
        coupledDecay = adam.decoupled() ? 0 : adam.weightDecay();
        shrink = adam.decoupled() ? 1 - rate * adam.weightDecay() : 1;
        beta1 = adam.beta1();
        beta2 = adam.beta2();
        stateRate = rate / (1 - beta1 * power(beta1, updates));
        rootCorrection = 1 / Math.sqrt(1 - beta2 * power(beta2, updates));
        // PyTorch's SparseAdam adds epsilon before it removes the bias, and its Adam after.
        epsilon = sparse ? adam.epsilon() * rootCorrection : adam.epsilon();
      }
      case Optimizer.Adagrad adagrad -> {
        coupledDecay = adagrad.weightDecay();
        epsilon = adagrad.epsilon();
        gradientRate = rate;
      }
      case Optimizer.Ftrl ftrl -> {
        coupledDecay = 2 * ftrl.shrinkage();
        exponent = -ftrl.power();
        l1 = ftrl.l1();
        ridge = 2 * ftrl.l2() + ftrl.beta() / rate;
        gradientRate = rate;
      }
    }
  }

  /** By squaring, as {@code Math.pow} differs between processors and the strict one allocates. */
  private static double power(double base, long exponent) {
    double result = 1;
    double square = base;
    for (long rest = exponent; rest > 0; rest >>= 1) {
      result *= (rest & 1) == 0 ? 1 : square;
      square *= square;
    }
    return result;
  }
}
