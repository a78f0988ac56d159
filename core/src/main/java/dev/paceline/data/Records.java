package dev.paceline.data;

import dev.paceline.error.InvalidArgumentException;
import java.io.Serializable;
import java.util.Arrays;
import java.util.List;

/** A range of a source's records, numbered from 0 whichever splits they lie in. */
final class Records implements Serializable {
  private final List<Source.Split> splits;

  /** Where each split starts, and where the last ends. Skipped records have negative numbers. */
  private final long[] starts;

  private final long count;
  private final long recordBytes;

  private Records(List<Source.Split> splits, long[] starts, long count, long recordBytes) {
    this.splits = splits;
    this.starts = starts;
    this.count = count;
    this.recordBytes = recordBytes;
  }

  static Records of(Source source) {
    // Without empty splits, no two start at the same number.
    List<Source.Split> splits = source.splits().stream().filter(s -> s.records() != 0).toList();
    long[] starts = new long[splits.size() + 1];
    for (int i = 0; i < splits.size(); i++) {
      long records = splits.get(i).records();
      if (records < 0 || records > Long.MAX_VALUE - starts[i]) {
        throw new InvalidArgumentException(splits.get(i) + " claims " + records + " records");
      }
      starts[i + 1] = starts[i] + records;
    }
    return new Records(splits, starts, starts[splits.size()], source.recordBytes());
  }

  Records take(long limit) {
    return new Records(splits, starts, Math.min(limit, count), recordBytes);
  }

  Records skip(long limit) {
    long skipped = Math.min(limit, count);
    long[] shifted = Arrays.stream(starts).map(start -> start - skipped).toArray();
    return new Records(splits, shifted, count - skipped, recordBytes);
  }

  long count() {
    return count;
  }

  long recordBytes() {
    return recordBytes;
  }

  Source.Split split(int split) {
    return splits.get(split);
  }

  /** The number of a split's first record; for the split after the last, the end. */
  long start(int split) {
    return starts[split];
  }

  int splitOf(long record) {
    int found = Arrays.binarySearch(starts, record);
    return found >= 0 ? found : -found - 2;
  }
}
