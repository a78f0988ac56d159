package dev.paceline.strategy.internal.table;

import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;

/** An off-heap array of equal items, zero at first, that grows without moving any. */
final class Pages {
  private static final int PAGE_BYTES = 1 << 20;

  private final int itemBytes;
  private final int shift;
  private final int mask;
  private MemorySegment[] pages = new MemorySegment[1];
  private int count;

  Pages(int itemBytes) {
    int items = Integer.highestOneBit(Math.max(1, PAGE_BYTES / itemBytes));
    this.itemBytes = itemBytes;
    this.shift = Integer.numberOfTrailingZeros(items);
    this.mask = items - 1;
  }

  int itemBytes() {
    return itemBytes;
  }

  long capacity() {
    return (long) count << shift;
  }

  void reserve(long items) {
    while (capacity() < items) {
      if (count == pages.length) {
        pages = Arrays.copyOf(pages, 2 * count);
      }
      pages[count] = TensorMemory.allocateNative((long) itemBytes << shift);
      count++;
    }
  }

  MemorySegment page(int item) {
    return pages[item >>> shift];
  }

  /** Where the item starts in its page. */
  long offset(int item) {
    return (long) (item & mask) * itemBytes;
  }
}
