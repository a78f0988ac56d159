package dev.paceline.tensor;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.internal.Blocks;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.lang.reflect.Array;
import java.util.function.IntFunction;

/** Copies between tensors and Java arrays. */
final class JavaArrays {
  private static final int MAX_LENGTH = Integer.MAX_VALUE - 8;
  private static final int HASHED_BYTES = 1024;

  private JavaArrays() {}

  static Tensor toTensor(DType dtype, Object array, long[] dims) {
    int length = Array.getLength(array);
    Tensor result = Tensor.zeros(dtype, shapeFor(length, dims));
    MemorySegment.copy(array, 0, result.data(), Blocks.layout(dtype), 0, length);
    return result;
  }

  static <A> A toArray(Tensor tensor, DType dtype, IntFunction<A> newArray) {
    int length = lengthOf(tensor);
    MemorySegment data = tensor.cast(dtype).data();
    A array = newArray.apply(length);
    MemorySegment.copy(data, Blocks.layout(dtype), 0, array, 0, length);
    return array;
  }

  static Shape shapeFor(int length, long[] dims) {
    Shape shape = dims.length == 0 ? Shape.of(length) : Shape.of(dims);
    if (shape.size() != length) {
      throw new InvalidArgumentException(
          "shape " + shape + " takes " + shape.size() + " values, not " + length);
    }
    return shape;
  }

  static int lengthOf(Tensor tensor) {
    if (tensor.size() > MAX_LENGTH) {
      throw new InvalidArgumentException(
          tensor.describe() + " is too large for one array; read it with elements(from, to)");
    }
    return (int) tensor.size();
  }

  static byte[] toBytes(boolean[] values) {
    byte[] bytes = new byte[values.length];
    for (int i = 0; i < bytes.length; i++) {
      bytes[i] = (byte) (values[i] ? 1 : 0);
    }
    return bytes;
  }

  static boolean[] toBooleans(byte[] bytes) {
    boolean[] values = new boolean[bytes.length];
    for (int i = 0; i < bytes.length; i++) {
      values[i] = bytes[i] != 0;
    }
    return values;
  }

  /** A hash of bounded cost. Its stride is odd, so that it visits every byte of an element. */
  static int sampledHash(MemorySegment data) {
    long stride = (data.byteSize() / HASHED_BYTES) | 1;
    int hash = 1;
    for (long at = 0; at < data.byteSize(); at += stride) {
      hash = 31 * hash + data.get(ValueLayout.JAVA_BYTE, at);
    }
    return hash;
  }
}
