package dev.paceline.rendezvous;

import java.util.Comparator;
import java.util.List;
import java.util.Optional;

/**
 * Some keys of a {@link Rendezvous}, all as they were at one revision.
 *
 * @param entries in the order of their keys
 */
public record Snapshot(long revision, List<Entry> entries) {
  public Snapshot {
    entries = entries.stream().sorted(Comparator.comparing(Entry::key)).toList();
  }

  /** The entry with this key, if there is one. */
  public Optional<Entry> get(String key) {
    return entries.stream().filter(entry -> entry.key().equals(key)).findFirst();
  }

  /** The entries whose keys start with {@code prefix}. */
  public List<Entry> under(String prefix) {
    return entries.stream().filter(entry -> entry.key().startsWith(prefix)).toList();
  }

  /** A key and its value. */
  public static final class Entry {
    private final String key;
    private final byte[] value;
    private final long revision;

    public Entry(String key, byte[] value, long revision) {
      this.key = key;
      this.value = value.clone();
      this.revision = revision;
    }

    /** The whole key, with its prefix. */
    public String key() {
      return key;
    }

    /** A copy of the value. */
    public byte[] value() {
      return value.clone();
    }

    /** The revision at which the key was last written. */
    public long revision() {
      return revision;
    }

    @Override
    public String toString() {
      return key + " (" + value.length + " bytes, revision " + revision + ")";
    }
  }
}
