package dev.paceline.train.internal;

import dev.paceline.tensor.Tensor;
import dev.paceline.tensor.internal.Combine;
import dev.paceline.tensor.internal.Kernels;
import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;

/** Sums and multiples of tensors of one type and shape. */
public final class Arithmetic {
  private Arithmetic() {}

  public static Tensor add(Tensor a, Tensor b) {
    MemorySegment out = TensorMemory.allocate(a.byteSize());
    Kernels.combine(Combine.ADD, a.dtype(), TensorMemory.bytes(a), TensorMemory.bytes(b), out);
    return TensorMemory.wrap(a.dtype(), a.shape(), out);
  }

  public static Tensor mul(Tensor a, double factor) {
    MemorySegment out = TensorMemory.allocate(a.byteSize());
    Kernels.scale(a.dtype(), TensorMemory.bytes(a), factor, out);
    return TensorMemory.wrap(a.dtype(), a.shape(), out);
  }
}
