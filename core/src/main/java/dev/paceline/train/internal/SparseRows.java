package dev.paceline.train.internal;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Tensor;
import dev.paceline.tensor.internal.Combine;
import dev.paceline.tensor.internal.Kernels;
import dev.paceline.tensor.internal.TensorMemory;
import dev.paceline.train.Gradient;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/** Spreads a sparse gradient over its whole parameter. */
final class SparseRows {
  private SparseRows() {}

  static Tensor densify(String name, Gradient.Sparse gradient, Layout.Spec parameter) {
    requireFit(name, gradient, parameter);
    long height = parameter.shape().dim(0);
    long rowBytes = parameter.byteSize() / Math.max(1, height);
    MemorySegment values = TensorMemory.bytes(gradient.values());
    MemorySegment dense = TensorMemory.allocate(parameter.byteSize());
    long[] rows = gradient.rows().toLongArray();
    for (int i = 0; i < rows.length; i++) {
      if (rows[i] < 0 || rows[i] >= height) {
        throw new InvalidArgumentException(
            "the gradient of '%s' names row %d of %d".formatted(name, rows[i], height));
      }
      MemorySegment row = dense.asSlice(rows[i] * rowBytes, rowBytes);
      Kernels.combine(
          Combine.ADD, parameter.dtype(), row, values.asSlice(i * rowBytes, rowBytes), row);
    }
    return TensorMemory.wrap(parameter.dtype(), parameter.shape(), dense);
  }

  private static void requireFit(String name, Gradient.Sparse gradient, Layout.Spec parameter) {
    Tensor rows = gradient.rows();
    long[] expected = parameter.shape().toArray();
    if (expected.length > 0) {
      expected[0] = rows.size();
    }
    boolean fits =
        expected.length > 0
            && rows.shape().rank() == 1
            && (rows.dtype() == DType.INT32 || rows.dtype() == DType.INT64)
            && gradient.values().dtype() == parameter.dtype()
            && Arrays.equals(gradient.values().shape().toArray(), expected);
    if (!fits) {
      throw new InvalidArgumentException(
          "a sparse gradient with rows %s and values %s does not fit '%s', which is %s"
              .formatted(Layout.Spec.of(rows), Layout.Spec.of(gradient.values()), name, parameter));
    }
  }
}
