package dev.paceline.tensor.internal;

import dev.paceline.tensor.DType;
import java.lang.foreign.MemorySegment;

/** Element-wise work and reductions on raw memory. */
public final class Kernels {
  private Kernels() {}

  /** Whether the Vector API is in use. */
  public static boolean isVectorized() {
    return ModuleLayer.boot().findModule("jdk.incubator.vector").isPresent();
  }

  /** Sets {@code out[i] = a[i] op b[i]}. {@code out} may be {@code a} or {@code b}. */
  public static void combine(
      Combine op, DType dtype, MemorySegment a, MemorySegment b, MemorySegment out) {
    Blocks blocks = Blocks.ofThisThread();
    long size = a.byteSize() / dtype.byteSize();
    for (long first = 0; first < size; first += Blocks.SIZE) {
      int count = Blocks.count(first, size);
      if (dtype.isFloating()) {
        double[] x = blocks.doubles(0);
        double[] y = blocks.doubles(1);
        blocks.read(dtype, a, first, x, count);
        blocks.read(dtype, b, first, y, count);
        for (int i = 0; i < count; i++) {
          x[i] =
              switch (op) {
                case ADD -> x[i] + y[i];
                case SUBTRACT -> x[i] - y[i];
                case MULTIPLY -> x[i] * y[i];
                case DIVIDE -> x[i] / y[i];
                case MIN -> Math.min(x[i], y[i]);
                case MAX -> Math.max(x[i], y[i]);
              };
        }
        blocks.write(x, count, dtype, out, first);
      } else {
        long[] x = blocks.longs(0);
        long[] y = blocks.longs(1);
        blocks.read(dtype, a, first, x, count);
        blocks.read(dtype, b, first, y, count);
        for (int i = 0; i < count; i++) {
          x[i] =
              switch (op) {
                case ADD -> x[i] + y[i];
                case SUBTRACT -> x[i] - y[i];
                case MULTIPLY -> x[i] * y[i];
                case DIVIDE -> x[i] / y[i];
                case MIN -> Math.min(x[i], y[i]);
                case MAX -> Math.max(x[i], y[i]);
              };
        }
        blocks.write(x, count, dtype, out, first);
      }
    }
  }

  /** Sets {@code out[i] = in[i] * factor}. {@code out} may be {@code in}. */
  public static void scale(DType dtype, MemorySegment in, double factor, MemorySegment out) {
    Blocks blocks = Blocks.ofThisThread();
    double[] x = blocks.doubles(0);
    long size = in.byteSize() / dtype.byteSize();
    for (long first = 0; first < size; first += Blocks.SIZE) {
      int count = Blocks.count(first, size);
      blocks.read(dtype, in, first, x, count);
      for (int i = 0; i < count; i++) {
        x[i] *= factor;
      }
      blocks.write(x, count, dtype, out, first);
    }
  }

  /** Whether no element is NaN or infinite. */
  public static boolean allFinite(DType dtype, MemorySegment in) {
    return !dtype.isFloating() || Double.isFinite(sumOfSquares(dtype, in));
  }

  /** The sum of the squares, accumulated in float64. */
  public static double sumOfSquares(DType dtype, MemorySegment in) {
    Blocks blocks = Blocks.ofThisThread();
    double[] x = blocks.doubles(0);
    long size = in.byteSize() / dtype.byteSize();
    double sum = 0;
    for (long first = 0; first < size; first += Blocks.SIZE) {
      int count = Blocks.count(first, size);
      blocks.read(dtype, in, first, x, count);
      for (int i = 0; i < count; i++) {
        sum += x[i] * x[i];
      }
    }
    return sum;
  }

  /** Converts as {@link dev.paceline.tensor.Tensor#cast} does. */
  public static void convert(DType from, MemorySegment in, DType to, MemorySegment out) {
    Blocks blocks = Blocks.ofThisThread();
    long size = in.byteSize() / from.byteSize();
    for (long first = 0; first < size; first += Blocks.SIZE) {
      int count = Blocks.count(first, size);
      if (!from.isFloating() && !to.isFloating()) {
        blocks.read(from, in, first, blocks.longs(0), count);
        blocks.write(blocks.longs(0), count, to, out, first);
      } else if (to.isFloating() && to != DType.FLOAT64 && from != DType.FLOAT64) {
        blocks.read(from, in, first, blocks.floats(0), count);
        blocks.write(blocks.floats(0), count, to, out, first);
      } else {
        blocks.read(from, in, first, blocks.doubles(0), count);
        blocks.write(blocks.doubles(0), count, to, out, first);
      }
    }
  }
}
