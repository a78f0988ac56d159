package dev.paceline.checkpoint.internal;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** The files that one writer, or all of them, put into a checkpoint, and what they hold. */
public record Contents(List<DataFile> files, List<Entry> entries) {
  public static final Contents EMPTY = new Contents(List.of(), List.of());

  public Contents {
    files = List.copyOf(files);
    entries = List.copyOf(entries);
  }

  /** Joins the writers' files, and the parts of entries that have the same name. */
  public static Contents merge(List<Contents> shares) {
    List<DataFile> files = new ArrayList<>();
    Map<String, Entry> entries = new TreeMap<>();
    for (Contents share : shares) {
      files.addAll(share.files);
      share.entries.forEach(entry -> entries.merge(entry.name(), entry, Entry::plus));
    }
    return new Contents(files, List.copyOf(entries.values()));
  }

  public static Contents fromJson(String json) {
    return ManifestJson.read(json, Contents.class);
  }

  public String toJson() {
    return ManifestJson.write(this);
  }
}
