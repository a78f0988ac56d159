package dev.paceline.data;

import dev.paceline.tensor.DType;
import dev.paceline.tensor.Shape;
import dev.paceline.tensor.Tensor;
import java.io.Serializable;
import java.util.Arrays;
import java.util.Collections;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import java.util.TreeSet;

/**
 * The columns of a dataset's elements.
 *
 * @param tensors the type of each tensor, and the shape of one example in it
 * @param idLists the names of the id lists
 * @param weighted whether the examples have weights
 */
public record ElementSpec(Map<String, Column> tensors, Set<String> idLists, boolean weighted)
    implements Serializable {

  /** A tensor's type, and its shape without the first axis, which counts the examples. */
  public record Column(DType dtype, Shape shape) implements Serializable {}

  /** Copies the names into sorted order. */
  public ElementSpec {
    tensors = Collections.unmodifiableMap(new TreeMap<>(tensors));
    idLists = Collections.unmodifiableSet(new TreeSet<>(idLists));
  }

  static ElementSpec of(Batch element) {
    return new ElementSpec(
        Batch.byName(element.names(), name -> column(element.get(name))),
        element.idListNames(),
        element.weights().isPresent());
  }

  private static Column column(Tensor rows) {
    long[] dims = rows.shape().toArray();
    return new Column(rows.dtype(), Shape.of(Arrays.copyOfRange(dims, 1, dims.length)));
  }
}
