package dev.paceline.optim.internal;

import dev.paceline.tensor.internal.Kernels;

/**
 * The update rules on one block of weights {@code w}, gradients {@code g} and slots, named as in
 * {@link dev.paceline.optim.Optimizer}. Both implementations do the same operations in the same
 * order, none fused, and so give the same bits. They may run past {@code count} to a whole vector.
 */
interface UpdateLoops {
  static UpdateLoops fastest() {
    return Kernels.isVectorized() ? new VectorUpdateLoops() : new ScalarUpdateLoops();
  }

  void descent(Coefficients c, float[] w, float[] g, int count);

  void descent(Coefficients c, double[] w, double[] g, int count);

  void momentum(Coefficients c, float[] w, float[] g, float[] b, int count);

  void momentum(Coefficients c, double[] w, double[] g, double[] b, int count);

  void adam(Coefficients c, float[] w, float[] g, float[] m, float[] v, int count);

  void adam(Coefficients c, double[] w, double[] g, double[] m, double[] v, int count);
}
