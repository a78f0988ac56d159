package dev.paceline.tensor;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;

import dev.paceline.error.InvalidArgumentException;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * Transposes and broadcasts. Both copy a tensor while walking it with other strides: permuted ones
 * for the first, and 0 along the repeated axes for the second.
 */
final class Strides {
  private final MemorySegment source;
  private final MemorySegment target;
  private final int width;
  private final Shape shape;
  private final long[] strides;
  private final Cancellation cancellation = new Cancellation();

  private Strides(Tensor source, Tensor target, long[] strides) {
    this.source = source.data();
    this.target = target.data();
    this.width = source.dtype().byteSize();
    this.shape = target.shape();
    this.strides = strides;
  }

  static Tensor reverseAxes(Tensor tensor) {
    return permute(tensor, IntStream.range(0, tensor.shape().rank()).map(i -> -1 - i).toArray());
  }

  static Tensor permute(Tensor tensor, int[] axes) {
    Shape shape = tensor.shape();
    if (axes.length != shape.rank()
        || Arrays.stream(axes).map(shape::resolve).distinct().count() != axes.length) {
      throw new InvalidArgumentException(
          Arrays.toString(axes) + " is not an order of the axes of " + shape);
    }
    return walk(
        tensor,
        Shape.of(Arrays.stream(axes).mapToLong(shape::dim).toArray()),
        Arrays.stream(axes).mapToLong(shape::sizeAfter).toArray());
  }

  static Tensor broadcast(Tensor tensor, Shape target) {
    Shape shape = tensor.shape();
    long[] strides = new long[target.rank()];
    for (int axis = -1; axis >= -shape.rank(); axis--) {
      if (-axis > target.rank() || (shape.dim(axis) != 1 && shape.dim(axis) != target.dim(axis))) {
        throw new InvalidArgumentException("cannot broadcast " + shape + " to " + target);
      }
      strides[target.resolve(axis)] = shape.dim(axis) == 1 ? 0 : shape.sizeAfter(axis);
    }
    return shape.size() == target.size() ? tensor.reshape(target) : walk(tensor, target, strides);
  }

  /** The shape that both broadcast to, by NumPy's rule. */
  static Shape common(String operation, Shape a, Shape b) {
    if (a.equals(b)) {
      return a;
    }
    long[] dims = new long[Math.max(a.rank(), b.rank())];
    for (int back = 1; back <= dims.length; back++) {
      long left = back <= a.rank() ? a.dim(-back) : 1;
      long right = back <= b.rank() ? b.dim(-back) : 1;
      if (left != right && left != 1 && right != 1) {
        throw new InvalidArgumentException(
            operation + ": shapes " + a + " and " + b + " do not broadcast");
      }
      dims[dims.length - back] = left == 1 ? right : left;
    }
    return Shape.of(dims);
  }

  private static Tensor walk(Tensor tensor, Shape shape, long[] strides) {
    if (tensor.size() == 1 && shape.size() == 1) {
      return tensor.reshape(shape);
    }
    if (tensor.dtype() == DType.STRING) {
      return Strings.rearrange(tensor, positions -> walk(positions, shape, strides));
    }
    Tensor result = Tensor.zeros(tensor.dtype(), shape);
    if (shape.size() > 0) {
      new Strides(tensor, result, strides).copy(0, 0, 0);
    }
    return result;
  }

  /** Fills the part of the target that starts at element {@code to} and spans the later axes. */
  private void copy(int axis, long from, long to) {
    if (axis == shape.rank()) {
      copyStrided(from, 0, to, 1);
      return;
    }
    long length = shape.dim(axis);
    long inner = shape.sizeAfter(axis);
    if (strides[axis] == 0) {
      copy(axis + 1, from, to);
      repeat(to * width, inner * width, length * inner * width);
    } else if (inner > 1) {
      for (long i = 0; i < length; i++) {
        copy(axis + 1, from + i * strides[axis], to + i * inner);
      }
    } else if (strides[axis] == 1) {
      MemorySegment.copy(source, from * width, target, to * width, length * width);
    } else {
      copyStrided(from, strides[axis], to, length);
    }
  }

  /** Doubles the filled bytes until there are {@code total}. */
  private void repeat(long start, long filled, long total) {
    for (long done = filled; done < total; done *= 2) {
      MemorySegment.copy(target, start, target, start + done, Math.min(done, total - done));
    }
  }

  private void copyStrided(long from, long stride, long to, long length) {
    for (long i = 0; i < length; i++) {
      long in = (from + i * stride) * width;
      long out = (to + i) * width;
      switch (width) {
        case 1 -> target.set(JAVA_BYTE, out, source.get(JAVA_BYTE, in));
        case 2 -> target.set(JAVA_SHORT_UNALIGNED, out, source.get(JAVA_SHORT_UNALIGNED, in));
        case 4 -> target.set(JAVA_INT_UNALIGNED, out, source.get(JAVA_INT_UNALIGNED, in));
        default -> target.set(JAVA_LONG_UNALIGNED, out, source.get(JAVA_LONG_UNALIGNED, in));
      }
    }
    cancellation.advance(length);
  }
}
