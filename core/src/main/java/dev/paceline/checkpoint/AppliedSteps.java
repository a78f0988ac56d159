package dev.paceline.checkpoint;

import dev.paceline.error.InvalidArgumentException;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Comparator;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * The named steps whose effects a checkpoint holds. Asynchronous steps finish out of order, so a
 * sequence can have gaps near its end.
 *
 * @param sequences each sequence's ranges, which are sorted and joined where they touch
 */
public record AppliedSteps(Map<String, List<Range>> sequences) implements Serializable {
  /** No steps. */
  public static final AppliedSteps NONE = new AppliedSteps(Map.of());

  /** The steps from {@code first} up to but not including {@code end}. */
  public record Range(long first, long end) implements Serializable {
    /** Checks the order. */
    public Range {
      if (first < 0 || end < first) {
        throw new InvalidArgumentException("steps cannot run from " + first + " to " + end);
      }
    }
  }

  /** Copies the map. */
  public AppliedSteps {
    Map<String, List<Range>> tidy = new TreeMap<>();
    sequences.forEach((sequence, ranges) -> tidy.put(sequence, joined(ranges)));
    tidy.values().removeIf(List::isEmpty);
    sequences = Collections.unmodifiableMap(tidy);
  }

  /** These steps, and those of a sequence from {@code first} up to but not {@code end}. */
  public AppliedSteps plus(String sequence, long first, long end) {
    List<Range> ranges = new ArrayList<>(ranges(sequence));
    ranges.add(new Range(first, end));
    Map<String, List<Range>> all = new HashMap<>(sequences);
    all.put(sequence, ranges);
    return new AppliedSteps(all);
  }

  /** A sequence's ranges in order; none for an unknown sequence. */
  public List<Range> ranges(String sequence) {
    return sequences.getOrDefault(sequence, List.of());
  }

  /** How many steps of a sequence are applied. */
  public long count(String sequence) {
    return ranges(sequence).stream().mapToLong(range -> range.end() - range.first()).sum();
  }

  /** The first steps in a row that are not applied. Past the last applied one, they never end. */
  public Range firstGap(String sequence) {
    long first = 0;
    for (Range range : ranges(sequence)) {
      if (range.first() > first) {
        return new Range(first, range.first());
      }
      first = range.end();
    }
    return new Range(first, Long.MAX_VALUE);
  }

  /** Whether this step is applied. */
  public boolean contains(String sequence, long index) {
    return ranges(sequence).stream().anyMatch(each -> each.first() <= index && index < each.end());
  }

  private static List<Range> joined(List<Range> ranges) {
    List<Range> joined = new ArrayList<>();
    for (Range next : ranges.stream().sorted(Comparator.comparingLong(Range::first)).toList()) {
      if (!joined.isEmpty() && next.first() <= joined.getLast().end()) {
        Range last = joined.removeLast();
        joined.add(new Range(last.first(), Math.max(last.end(), next.end())));
      } else if (next.first() < next.end()) {
        joined.add(next);
      }
    }
    return List.copyOf(joined);
  }
}
