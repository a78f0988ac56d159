package dev.paceline.tensor.internal;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Tensor;
import java.util.Arrays;

/**
 * The different values in a list of ids, so that each needs to travel only once. The caller must
 * not change the arrays.
 */
public final class Distinct {
  private final long[] ids;
  private final long[] places;
  private final int[] order;
  private final int[] bounds;

  private Distinct(long[] all) {
    this.order = RadixSort.order(all);
    this.places = new long[all.length];
    long[] found = new long[all.length];
    int[] ends = new int[all.length + 1];
    int count = 0;
    long previous = all.length == 0 ? 0 : ~all[order[0]];
    for (int i = 0; i < order.length; i++) {
      long id = all[order[i]];
      // Without a branch, since nothing predicts which ids repeat.
      long difference = id ^ previous;
      count += (int) ((difference | -difference) >>> 63);
      previous = id;
      found[count - 1] = id;
      ends[count] = i + 1;
      places[order[i]] = count - 1L;
    }
    this.ids = Arrays.copyOf(found, count);
    this.bounds = Arrays.copyOf(ends, count + 1);
  }

  /** Of an int32 or int64 tensor of any shape. */
  public static Distinct of(Tensor ids) {
    if (ids.dtype() != DType.INT32 && ids.dtype() != DType.INT64) {
      throw new InvalidArgumentException("ids must be int32 or int64, not " + ids.dtype());
    }
    return new Distinct(ids.toLongArray());
  }

  /** Ascending. */
  public long[] ids() {
    return ids;
  }

  /** For each of the original ids, where it is in {@link #ids}. */
  public long[] places() {
    return places;
  }

  /** The original positions, grouped by id. */
  public int[] order() {
    return order;
  }

  /** Where each id's group starts in {@link #order}, and where the last one ends. */
  public int[] bounds() {
    return bounds;
  }
}
