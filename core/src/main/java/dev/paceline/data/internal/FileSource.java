package dev.paceline.data.internal;

import dev.paceline.data.Source;
import java.util.ArrayList;
import java.util.List;

/** Files that have been checked and indexed. */
public record FileSource(List<Source.Split> splits, long recordBytes) implements Source {
  /** The records of these sources, one after another. */
  public static FileSource joining(List<Source> sources) {
    List<Split> splits = new ArrayList<>();
    long records = 0;
    long bytes = 0;
    for (Source source : sources) {
      for (Split split : source.splits()) {
        splits.add(split);
        records += split.records();
        bytes += split.records() * source.recordBytes();
      }
    }
    return new FileSource(List.copyOf(splits), Math.ceilDiv(bytes, Math.max(1, records)));
  }
}
