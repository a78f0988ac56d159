package dev.paceline.remote;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Shape;
import dev.paceline.tensor.Tensor;
import java.io.Serializable;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.LongStream;

/**
 * An immutable map from strings or integers to tensors, such as a vocabulary. Put it on a device
 * with {@link Device#shared}, and it is sent once.
 */
public final class LookupTable implements Serializable {
  /** What a hash map spends on an entry. */
  private static final long ENTRY_BYTES = 80;

  private final boolean stringKeys;
  private final Map<Object, Integer> rowOfKey = new HashMap<>();

  /** The values, and then the default. */
  private final Tensor rows;

  private final long byteSize;

  private LookupTable(Tensor keys, Tensor rows) {
    this.stringKeys = keys.dtype() == DType.STRING;
    this.rows = rows;
    this.byteSize = keys.byteSize() + rows.byteSize() + ENTRY_BYTES * keys.size();
    for (Object key : keysOf(keys)) {
      if (rowOfKey.putIfAbsent(key, rowOfKey.size()) != null) {
        throw new InvalidArgumentException("a lookup table has the key '" + key + "' twice");
      }
    }
  }

  /**
   * Builds a table.
   *
   * @param keys distinct strings or integers, along one axis
   * @param values one row for each key
   * @param defaultValue the row for any other key
   */
  public static LookupTable of(Tensor keys, Tensor values, Tensor defaultValue) {
    Shape expected = append(keys.shape(), defaultValue.shape().toArray());
    if (keys.shape().rank() != 1
        || !values.shape().equals(expected)
        || values.dtype() != defaultValue.dtype()) {
      throw new InvalidArgumentException(
          "a lookup table needs a vector of keys and a value like the default for each, but has keys %s, values %s %s and a default %s %s"
              .formatted(
                  keys.shape(),
                  values.dtype(),
                  values.shape(),
                  defaultValue.dtype(),
                  defaultValue.shape()));
    }
    return new LookupTable(
        keys, Tensor.concat(0, List.of(values, Tensor.stack(List.of(defaultValue)))));
  }

  /** The value of each key, in the keys' shape. */
  public Tensor lookup(Tensor keys) {
    long[] found =
        keysOf(keys).stream().mapToLong(key -> rowOfKey.getOrDefault(key, size())).toArray();
    long[] dims = rows.shape().toArray();
    return rows.gather(found)
        .reshape(append(keys.shape(), Arrays.copyOfRange(dims, 1, dims.length)));
  }

  /** How many keys it has. */
  public int size() {
    return rowOfKey.size();
  }

  /** An estimate of its memory. */
  public long byteSize() {
    return byteSize;
  }

  private List<?> keysOf(Tensor keys) {
    if (stringKeys ? keys.dtype() != DType.STRING : !keys.dtype().isInteger()) {
      throw new InvalidArgumentException(
          "this table's keys must be %s, not %s"
              .formatted(stringKeys ? "strings" : "integers", keys.dtype()));
    }
    return stringKeys
        ? List.of(keys.toStringArray())
        : LongStream.of(keys.cast(DType.INT64).toLongArray()).boxed().toList();
  }

  private static Shape append(Shape shape, long[] dims) {
    return Shape.of(
        LongStream.concat(LongStream.of(shape.toArray()), LongStream.of(dims)).toArray());
  }
}
