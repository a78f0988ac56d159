package dev.paceline.tensor;

import dev.paceline.error.InvalidArgumentException;
import java.io.Serializable;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** The length of each axis of a tensor. A scalar has no axes and one element. */
public final class Shape implements Serializable {
  /** Low enough that a size in bytes, of any type, cannot overflow. */
  private static final long MAX_SIZE = 1L << 56;

  private final long[] dims;
  private final long size;

  private Shape(long[] dims) {
    this.dims = dims;
    long product = 1;
    boolean empty = false;
    for (long dim : dims) {
      if (dim < 0) {
        throw new InvalidArgumentException("shape " + this + " has a negative dimension");
      }
      if (dim > MAX_SIZE / product) {
        throw new InvalidArgumentException("shape " + this + " has too many elements");
      }
      empty |= dim == 0;
      product *= Math.max(dim, 1);
    }
    this.size = empty ? 0 : product;
  }

  /** The shape with these dimensions, none of which may be negative. */
  public static Shape of(long... dims) {
    return new Shape(dims.clone());
  }

  /** The number of axes. */
  public int rank() {
    return dims.length;
  }

  /** The length of an axis. Negative axes count from the end: -1 is the last. */
  public long dim(int axis) {
    return dims[resolve(axis)];
  }

  /** The number of elements. */
  public long size() {
    return size;
  }

  /** A copy of the dimensions. */
  public long[] toArray() {
    return dims.clone();
  }

  /** This shape with another length for one axis. */
  public Shape withDim(int axis, long length) {
    long[] changed = toArray();
    changed[resolve(axis)] = length;
    return new Shape(changed);
  }

  Shape withoutAxis(int axis) {
    int removed = resolve(axis);
    long[] rest = Arrays.copyOf(dims, rank() - 1);
    System.arraycopy(dims, removed + 1, rest, removed, rest.length - removed);
    return new Shape(rest);
  }

  /** This shape with one axis replaced by all the axes of {@code replacement}. */
  Shape splice(int axis, Shape replacement) {
    int at = resolve(axis);
    long[] spliced = Arrays.copyOf(dims, rank() - 1 + replacement.rank());
    System.arraycopy(replacement.dims, 0, spliced, at, replacement.rank());
    System.arraycopy(dims, at + 1, spliced, at + replacement.rank(), rank() - at - 1);
    return new Shape(spliced);
  }

  /** The product of the dimensions before an axis. */
  long sizeBefore(int axis) {
    return product(0, resolve(axis));
  }

  /** The product of the dimensions after an axis, which is that axis's stride. */
  long sizeAfter(int axis) {
    return product(resolve(axis) + 1, rank());
  }

  /** Checks an axis and counts it from the front. */
  int resolve(int axis) {
    if (axis < -rank() || axis >= rank()) {
      throw new InvalidArgumentException("shape " + this + " has no axis " + axis);
    }
    return axis < 0 ? axis + rank() : axis;
  }

  private long product(int from, int to) {
    long product = 1;
    for (int axis = from; axis < to; axis++) {
      product *= dims[axis];
    }
    return product;
  }

  /** Deserialization skips the constructor, and with it the checks. */
  private Object readResolve() {
    return of(dims);
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof Shape that && Arrays.equals(dims, that.dims);
  }

  @Override
  public int hashCode() {
    return Arrays.hashCode(dims);
  }

  /** The dimensions, such as {@code [64, 10]}. */
  @Override
  public String toString() {
    return Arrays.toString(dims);
  }
}
