package dev.paceline.strategy.internal.table;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;

import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;
import java.lang.ref.Reference;
import java.util.Arrays;
import java.util.Objects;

/** An off-heap array of equal items, zero at first, that grows without moving any. */
final class Pages {
  /** How many items to {@link #prefetch} at a time: few enough to stay in the nearest caches. */
  static final int SWEEP = 128;

  private static final int PAGE_BYTES = 1 << 20;
  private static final int CACHE_LINE = 64;

  /** The processor finds the rest of a longer item by itself. */
  private static final int MAX_PREFETCH_BYTES = 512;

  /**
   * For access by address. That takes few instructions, so many cache misses fit into the stretch
   * that a processor runs ahead. A page's index is still checked, and an item cannot leave its
   * page.
   */
  private static final MemorySegment EVERYTHING = MemorySegment.NULL.reinterpret(Long.MAX_VALUE);

  private final int itemBytes;
  private final int shift;
  private final int mask;
  private MemorySegment[] pages = new MemorySegment[1];
  private long[] addresses = new long[1];

  private final long[] sweep = new long[SWEEP];
  private int count;

  @SuppressWarnings("unused") // It keeps the compiler from dropping the loads.
  private int prefetched;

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
        addresses = Arrays.copyOf(addresses, 2 * count);
      }
      pages[count] = TensorMemory.allocateNative((long) itemBytes << shift);
      addresses[count] = pages[count].address();
      count++;
    }
  }

  /** Brings the first bytes of some items into the cache, with many loads under way at once. */
  void prefetch(int[] items, int from, int to, long bytes) {
    if (count == 0) {
      return;
    }
    for (int i = from; i < to; i++) {
      sweep[i - from] = address(items[i]);
    }
    for (int line = 0; line < Math.min(bytes, MAX_PREFETCH_BYTES); line += CACHE_LINE) {
      load(to - from, line);
    }
  }

  /** The field is a place in the item, in bytes. So it is for the next three. */
  int getInt(int item, int field) {
    try {
      return EVERYTHING.get(JAVA_INT_UNALIGNED, address(item) + field);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  long getLong(int item, int field) {
    try {
      return EVERYTHING.get(JAVA_LONG_UNALIGNED, address(item) + field);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  void setInt(int item, int field, int value) {
    try {
      EVERYTHING.set(JAVA_INT_UNALIGNED, address(item) + field, value);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  void setLong(int item, int field, long value) {
    try {
      EVERYTHING.set(JAVA_LONG_UNALIGNED, address(item) + field, value);
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  MemorySegment page(int item) {
    return pages[item >>> shift];
  }

  /** Where the item starts in its page. */
  long offset(int item) {
    return (long) (item & mask) * itemBytes;
  }

  /** Any other work in this loop would halve the number of loads under way. */
  private void load(int items, int line) {
    try {
      int sum = 0;
      for (int i = 0; i < items; i++) {
        sum += EVERYTHING.get(JAVA_BYTE, sweep[i] + line);
      }
      prefetched = sum;
    } finally {
      Reference.reachabilityFence(this);
    }
  }

  private long address(int item) {
    return addresses[Objects.checkIndex(item >>> shift, count)] + offset(item);
  }
}
