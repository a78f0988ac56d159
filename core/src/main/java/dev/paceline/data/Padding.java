package dev.paceline.data;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Shape;
import dev.paceline.tensor.Tensor;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;

/**
 * Grows each tensor, at the end of each axis, to the largest of its column.
 *
 * @param values a scalar for each column that is not to be padded with zeros or empty strings
 */
record Padding(Map<String, Tensor> values) implements Serializable {
  Padding {
    values = Map.copyOf(values);
    values.forEach(
        (name, value) -> {
          if (value.shape().rank() != 0) {
            throw new InvalidArgumentException(
                "the padding of '%s' must be a scalar, not %s".formatted(name, value.shape()));
          }
        });
  }

  /** Leaves out the pieces that a filter emptied. */
  List<Batch> apply(List<Batch> all) {
    List<Batch> pieces = new ArrayList<>(all);
    pieces.removeIf(piece -> piece.size() == 0);
    if (pieces.isEmpty()) {
      return pieces;
    }
    values.keySet().forEach(pieces.getFirst()::get); // Refuses a misspelt name.
    for (String name : pieces.getFirst().names()) {
      long[] largest = largest(name, pieces);
      pieces.replaceAll(piece -> piece.with(name, grow(name, piece.get(name), largest)));
    }
    return pieces;
  }

  private static long[] largest(String name, List<Batch> pieces) {
    Shape first = pieces.getFirst().get(name).shape();
    long[] largest = new long[first.rank()];
    for (Batch piece : pieces) {
      Shape shape = piece.get(name).shape();
      if (shape.rank() != first.rank()) {
        throw new InvalidArgumentException(
            "cannot pad '%s': %s and %s differ in rank".formatted(name, first, shape));
      }
      Arrays.setAll(largest, axis -> Math.max(largest[axis], shape.dim(axis)));
    }
    return largest;
  }

  private Tensor grow(String name, Tensor tensor, long[] largest) {
    Tensor grown = tensor;
    for (int axis = 1; axis < largest.length; axis++) {
      long lacking = largest[axis] - grown.shape().dim(axis);
      if (lacking > 0) {
        Tensor filler =
            value(name, tensor.dtype()).broadcastTo(grown.shape().withDim(axis, lacking));
        grown = Tensor.concat(axis, List.of(grown, filler));
      }
    }
    return grown;
  }

  private Tensor value(String name, DType dtype) {
    Tensor value = values.get(name);
    if (value == null) {
      return dtype == DType.STRING ? Tensor.scalar("") : Tensor.zeros(dtype, Shape.of());
    }
    if ((value.dtype() == DType.STRING) != (dtype == DType.STRING)) {
      throw new InvalidArgumentException(
          "cannot pad '%s', which is %s, with a %s".formatted(name, dtype, value.dtype()));
    }
    return value.dtype() == dtype ? value : value.cast(dtype);
  }
}
