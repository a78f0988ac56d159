package dev.paceline.data.internal;

import dev.paceline.data.Source;
import java.util.List;

/** Files that have been checked and indexed. */
public record FileSource(List<Source.Split> splits, long recordBytes) implements Source {}
