package dev.paceline.optim.internal;

import dev.paceline.tensor.internal.FloatBlock;
import dev.paceline.tensor.internal.Kernels;

/**
 * The update rules on one block of weights, gradients and slots, with the letters of {@link
 * dev.paceline.optim.Optimizer}. Both implementations do the same operations in the same order,
 * none fused, and so give the same bits. They may run past {@code count} to a whole vector.
 */
interface UpdateLoops {
  static UpdateLoops fastest() {
    return Kernels.isVectorized() ? new VectorUpdateLoops() : new ScalarUpdateLoops();
  }

  void descent(Coefficients c, FloatBlock weights, FloatBlock gradients, int count);

  void descent(Coefficients c, double[] w, double[] g, int count);

  void momentum(
      Coefficients c, FloatBlock weights, FloatBlock gradients, FloatBlock velocities, int count);

  void momentum(Coefficients c, double[] w, double[] g, double[] b, int count);

  void adam(
      Coefficients c,
      FloatBlock weights,
      FloatBlock gradients,
      FloatBlock means,
      FloatBlock squares,
      int count);

  void adam(Coefficients c, double[] w, double[] g, double[] m, double[] v, int count);

  void adagrad(
      Coefficients c, FloatBlock weights, FloatBlock gradients, FloatBlock sums, int count);

  void adagrad(Coefficients c, double[] w, double[] g, double[] a, int count);

  void ftrl(
      Coefficients c,
      FloatBlock weights,
      FloatBlock gradients,
      FloatBlock sums,
      FloatBlock linears,
      int count);

  void ftrl(Coefficients c, double[] w, double[] g, double[] n, double[] z, int count);
}
