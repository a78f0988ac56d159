package dev.paceline.remote;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Shape;
import dev.paceline.tensor.Tensor;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.Objects;
import java.util.Optional;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * An immutable list of tensors of one type. Items may be unset, and the element shape unknown. It
 * crosses tasks as it is, with its limit on size. A change copies the list but no tensor.
 *
 * <p>Every refusal is an {@link InvalidArgumentException}.
 */
public final class TensorList implements Serializable {
  private static final int MAX_ITEMS = 1 << 24;

  private final DType dtype;
  private final @Nullable Shape elementShape;
  private final int maxSize;
  private final List<@Nullable Tensor> items;

  private TensorList(
      DType dtype, @Nullable Shape elementShape, int maxSize, List<@Nullable Tensor> items) {
    requireRoom(items.size(), maxSize);
    this.dtype = dtype;
    this.elementShape = elementShape;
    this.maxSize = maxSize;
    this.items = items;
  }

  /** A list without items, which takes tensors of any shape. */
  public static TensorList empty(DType dtype) {
    return reserve(dtype, 0);
  }

  /** A list of unset items, which takes tensors of any shape. */
  public static TensorList reserve(DType dtype, int size) {
    requireRoom(size, MAX_ITEMS);
    return new TensorList(dtype, null, MAX_ITEMS, Collections.nCopies(size, null));
  }

  /** The rows of a tensor. */
  public static TensorList fromTensor(Tensor tensor) {
    long[] dims = tensor.shape().toArray();
    if (dims.length == 0) {
      throw new InvalidArgumentException("a scalar has no rows to make a list of");
    }
    requireRoom(dims[0], MAX_ITEMS);
    Shape row = Shape.of(Arrays.copyOfRange(dims, 1, dims.length));
    List<@Nullable Tensor> rows = new ArrayList<>();
    for (long i = 0; i < dims[0]; i++) {
      rows.add(tensor.slice(i, i + 1).reshape(row));
    }
    return new TensorList(tensor.dtype(), row, MAX_ITEMS, rows);
  }

  /** This list, taking only tensors of this shape. Its unset items read as zeros. */
  public TensorList withElementShape(Shape shape) {
    TensorList shaped = new TensorList(dtype, shape, maxSize, items);
    items.stream().filter(Objects::nonNull).forEach(shaped::requireFit);
    return shaped;
  }

  /** This list, refusing to grow past this size. The default is also the limit: 16,777,216. */
  public TensorList withMaxSize(int size) {
    requireRoom(size, MAX_ITEMS);
    return new TensorList(dtype, elementShape, size, items);
  }

  /** The type of its items. */
  public DType dtype() {
    return dtype;
  }

  /** The shape of its items, if it is known. */
  public Optional<Shape> elementShape() {
    return Optional.ofNullable(elementShape);
  }

  /** How many items it may have. */
  public int maxSize() {
    return maxSize;
  }

  /** How many items it has, set or not. */
  public int size() {
    return items.size();
  }

  /** Whether this item has been given a value. */
  public boolean isSet(int index) {
    return items.get(requireIndex(index)) != null;
  }

  /** An item. An unset one is zeros, which needs the element shape. */
  public Tensor get(int index) {
    return orZeros(items.get(requireIndex(index)), elementShape);
  }

  /** The item that {@link #pop} takes off. */
  public Tensor last() {
    return get(size() - 1);
  }

  /** This list with one item replaced. */
  public TensorList set(int index, Tensor item) {
    return changed(copy -> copy.set(requireIndex(index), requireFit(item)));
  }

  /** This list with one more item. */
  public TensorList push(Tensor item) {
    return changed(copy -> copy.add(requireFit(item)));
  }

  /** This list without its last item. */
  public TensorList pop() {
    return changed(copy -> copy.remove(requireIndex(size() - 1)));
  }

  /** The items as the rows of one tensor. Unset ones are zeros, shaped like the others. */
  public Tensor stack() {
    Shape shape =
        elementShape != null
            ? elementShape
            : items.stream().filter(Objects::nonNull).findFirst().map(Tensor::shape).orElse(null);
    if (items.isEmpty()) {
      return Tensor.stack(List.of(orZeros(null, shape))).slice(0, 0);
    }
    return Tensor.stack(items.stream().map(item -> orZeros(item, shape)).toList());
  }

  /** The bytes of its tensors. */
  public long byteSize() {
    return items.stream().filter(Objects::nonNull).mapToLong(Tensor::byteSize).sum();
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof TensorList that
        && dtype == that.dtype
        && Objects.equals(elementShape, that.elementShape)
        && maxSize == that.maxSize
        && items.equals(that.items);
  }

  @Override
  public int hashCode() {
    return Objects.hash(dtype, elementShape, maxSize, items);
  }

  @Override
  public String toString() {
    return "a list of %d %s tensors of %s"
        .formatted(size(), dtype, elementShape == null ? "unknown shape" : "shape " + elementShape);
  }

  private TensorList changed(Consumer<List<@Nullable Tensor>> change) {
    List<@Nullable Tensor> copy = new ArrayList<>(items);
    change.accept(copy);
    return new TensorList(dtype, elementShape, maxSize, copy);
  }

  private Tensor orZeros(@Nullable Tensor item, @Nullable Shape shape) {
    if (item != null) {
      return item;
    }
    if (shape == null) {
      throw new InvalidArgumentException(this + " needs an element shape in order to give zeros");
    }
    return Tensor.zeros(dtype, shape);
  }

  private Tensor requireFit(Tensor item) {
    if (item.dtype() != dtype || (elementShape != null && !item.shape().equals(elementShape))) {
      throw new InvalidArgumentException(
          "%s cannot hold %s %s".formatted(this, item.dtype(), item.shape()));
    }
    return item;
  }

  private int requireIndex(int index) {
    if (index < 0 || index >= size()) {
      throw new InvalidArgumentException(
          this + (items.isEmpty() ? " is empty" : " has no item " + index));
    }
    return index;
  }

  private static void requireRoom(long size, int maxSize) {
    if (size < 0 || size > maxSize) {
      throw new InvalidArgumentException(
          "a tensor list whose maximum size is " + maxSize + " cannot have " + size + " items");
    }
  }
}
