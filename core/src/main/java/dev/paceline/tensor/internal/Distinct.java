package dev.paceline.tensor.internal;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Tensor;
import java.util.Arrays;

/** The different values in a list of ids, so that each needs to travel only once. */
public final class Distinct {
  private final long[] ids;
  private final long[] places;

  private Distinct(long[] all) {
    long[] sorted = all.clone();
    Arrays.sort(sorted);
    int count = 0;
    for (long id : sorted) {
      if (count == 0 || sorted[count - 1] != id) {
        sorted[count++] = id;
      }
    }
    this.ids = Arrays.copyOf(sorted, count);
    this.places = new long[all.length];
    Arrays.setAll(places, i -> Arrays.binarySearch(ids, all[i]));
  }

  /** Of an int32 or int64 tensor of any shape. */
  public static Distinct of(Tensor ids) {
    if (ids.dtype() != DType.INT32 && ids.dtype() != DType.INT64) {
      throw new InvalidArgumentException("ids must be int32 or int64, not " + ids.dtype());
    }
    return new Distinct(ids.toLongArray());
  }

  /** Ascending. The caller must not change them. */
  public long[] ids() {
    return ids;
  }

  /** For each of the original ids, where it is in {@link #ids}. */
  public long[] places() {
    return places;
  }
}
