package dev.paceline.collective.internal.elastic;

import dev.paceline.optim.Optimizer;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Tensor;
import dev.paceline.tensor.internal.Combine;
import dev.paceline.tensor.internal.Kernels;
import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;

/** One parameter's stretch of a bucket. Half-precision gradients are added up as float32. */
final class GradientSum {
  private final Holding holding;
  private final Optimizer optimizer;
  private final DType dtype;
  private final DType precision;
  private final MemorySegment sum;

  /** The gradient as the optimizer takes it: {@link #sum} itself, unless that is more precise. */
  private final MemorySegment staged;

  private double stagedScale;
  private boolean isEmpty;

  GradientSum(Holding holding, Optimizer optimizer, MemorySegment sum) {
    this.holding = holding;
    this.optimizer = optimizer;
    this.dtype = holding.spec().dtype();
    this.precision = precisionOf(holding);
    this.sum = sum;
    this.staged = dtype == precision ? sum : TensorMemory.allocateNative(holding.spec().byteSize());
  }

  static DType precisionOf(Holding holding) {
    return holding.spec().dtype() == DType.FLOAT64 ? DType.FLOAT64 : DType.FLOAT32;
  }

  void allocateOptimizerState() {
    holding.stateFor(optimizer);
  }

  void clear() {
    isEmpty = true;
  }

  void add(Tensor gradient) {
    if (isEmpty) {
      Kernels.convert(dtype, TensorMemory.bytes(gradient), precision, sum);
    } else {
      Tensor widened = dtype == precision ? gradient : gradient.cast(precision);
      Kernels.combine(Combine.ADD, precision, sum, TensorMemory.bytes(widened), sum);
    }
    isEmpty = false;
  }

  void seal() {
    if (isEmpty) {
      sum.fill((byte) 0);
    }
  }

  double sumOfSquares() {
    return Kernels.sumOfSquares(precision, sum);
  }

  /** Readies the sum times the scale for {@link #apply}, and returns whether that is finite. */
  boolean stage(double scale) {
    stagedScale = scale;
    if (dtype != precision) {
      Kernels.scale(precision, sum, scale, sum);
      Kernels.convert(precision, sum, dtype, staged);
      stagedScale = 1;
    }
    return Double.isFinite(scale) && Kernels.allFinite(dtype, staged);
  }

  void apply() {
    holding.stateFor(optimizer).apply(optimizer, holding.value(), staged, stagedScale);
  }

  @Override
  public String toString() {
    return holding.spec() + " by " + optimizer;
  }
}
