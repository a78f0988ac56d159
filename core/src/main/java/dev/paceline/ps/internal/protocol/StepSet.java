package dev.paceline.ps.internal.protocol;

import dev.paceline.ps.internal.wire.StepName;
import dev.paceline.ps.internal.wire.StepRange;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;

/**
 * A set of named steps, kept as ranges. Steps commit nearly in order, so a sequence of any length
 * is one range from 0, its low-water mark, and a few exceptions above it.
 */
public final class StepSet {
  /** For each sequence, disjoint and non-adjacent ranges from a first index to an exclusive end. */
  private final Map<String, NavigableMap<Long, Long>> sequences = new HashMap<>();

  public void add(StepName step) {
    add(step.getSequence(), step.getIndex(), step.getIndex() + 1);
  }

  public void addAll(List<StepRange> ranges) {
    ranges.forEach(range -> add(range.getSequence(), range.getFirst(), range.getEnd()));
  }

  public void clear() {
    sequences.clear();
  }

  public boolean contains(StepName step) {
    Map.Entry<Long, Long> below = rangesOf(step.getSequence()).floorEntry(step.getIndex());
    return below != null && step.getIndex() < below.getValue();
  }

  public long count(String sequence) {
    return rangesOf(sequence).entrySet().stream()
        .mapToLong(range -> range.getValue() - range.getKey())
        .sum();
  }

  public List<StepRange> ranges() {
    List<StepRange> all = new ArrayList<>();
    sequences.forEach(
        (sequence, ranges) ->
            ranges.forEach(
                (first, end) ->
                    all.add(
                        StepRange.newBuilder()
                            .setSequence(sequence)
                            .setFirst(first)
                            .setEnd(end)
                            .build())));
    return all;
  }

  private NavigableMap<Long, Long> rangesOf(String sequence) {
    return sequences.getOrDefault(sequence, Collections.emptyNavigableMap());
  }

  private void add(String sequence, long first, long end) {
    NavigableMap<Long, Long> ranges = sequences.computeIfAbsent(sequence, _ -> new TreeMap<>());
    long mergedFirst = first;
    long mergedEnd = end;
    for (Map.Entry<Long, Long> touching = ranges.floorEntry(end);
        touching != null && touching.getValue() >= first;
        touching = ranges.floorEntry(end)) {
      mergedFirst = Math.min(mergedFirst, touching.getKey());
      mergedEnd = Math.max(mergedEnd, touching.getValue());
      ranges.remove(touching.getKey());
    }
    ranges.put(mergedFirst, mergedEnd);
  }
}
