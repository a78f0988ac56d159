package dev.paceline.strategy.internal.table;

import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Deque;

/**
 * Where the keys of the last few lookups were. An update nearly always names the keys of a lookup
 * just before it, and is spared the cache misses of finding them again. Not thread-safe.
 */
final class RecentLookups {
  private static final int MAX_LOOKUPS = 16;
  private static final int MAX_KEYS = 1 << 16;

  @SuppressWarnings("ArrayRecordComponent") // Never compared or changed.
  private record Found(long[] keys, int[] places, long removals) {}

  private final KeyIndex index;
  private final Deque<Found> recent = new ArrayDeque<>();

  RecentLookups(KeyIndex index) {
    this.index = index;
  }

  /** Returns the keys' places. Neither array may be changed afterwards. */
  int[] findAndRemember(long[] keys) {
    int[] places = new int[keys.length];
    index.findAll(keys, places);
    if (keys.length <= MAX_KEYS) {
      if (recent.size() == MAX_LOOKUPS) {
        recent.removeLast();
      }
      recent.addFirst(new Found(keys, places, index.removals()));
    }
    return places;
  }

  /** Does what {@link KeyIndex#findAll} does. */
  void findAgain(long[] keys, int[] places) {
    for (Found found : recent) {
      if (found.removals() == index.removals() && Arrays.equals(found.keys(), keys)) {
        for (int i = 0; i < keys.length; i++) {
          // Another update may have added a key since.
          places[i] = found.places()[i] == KeyIndex.NONE ? index.find(keys[i]) : found.places()[i];
        }
        return;
      }
    }
    index.findAll(keys, places);
  }
}
