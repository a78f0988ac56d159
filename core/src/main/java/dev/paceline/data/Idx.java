package dev.paceline.data;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.Tensor;
import java.net.URI;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SequencedMap;

/**
 * Files in the IDX format of MNIST, each a named column whose first dimension counts the records.
 *
 * {@snippet :
 * Source train =
 *     Idx.of("image", folder.resolve("train-images-idx3-ubyte.gz"))
 *         .with("label", folder.resolve("train-labels-idx1-ubyte.gz"));
 * }
 *
 * <p>A file may be plain or gzip, whatever its name. It is checked to its end as it is added, so a
 * bad one fails before training starts. Only its location travels: each worker must see the same
 * file at the same URI. Signed 8- and 16-bit values are read as int32.
 */
public final class Idx implements Source {
  private final SequencedMap<String, IdxFile> columns;

  private Idx(SequencedMap<String, IdxFile> columns) {
    this.columns = columns;
  }

  /** A source with one column. */
  public static Idx of(String column, URI file) {
    return new Idx(new LinkedHashMap<>()).with(column, file);
  }

  /** A source with one column, from a local file. */
  public static Idx of(String column, Path file) {
    return of(column, file.toUri());
  }

  /** Adds a column, whose file must have as many records as the others. */
  public Idx with(String column, URI file) {
    if (columns.containsKey(column)) {
      throw new InvalidArgumentException(
          "the column '" + column + "' is already read from " + columns.get(column));
    }
    IdxFile added = IdxFile.inspect(file);
    for (IdxFile other : columns.values()) {
      if (other.records() != added.records()) {
        throw new InvalidArgumentException(
            "%s has %d records, but %s has %d"
                .formatted(added, added.records(), other, other.records()));
      }
    }
    SequencedMap<String, IdxFile> all = new LinkedHashMap<>(columns);
    all.put(column, added);
    return new Idx(all);
  }

  /** Adds a column from a local file. */
  public Idx with(String column, Path file) {
    return with(column, file.toUri());
  }

  @Override
  public List<Split> splits() {
    return List.of(new Columns(columns));
  }

  @Override
  public long recordBytes() {
    return columns.values().stream().mapToLong(IdxFile::recordBytes).sum();
  }

  @Override
  public String toString() {
    return "Idx" + columns;
  }

  private record Columns(SequencedMap<String, IdxFile> files) implements Split {
    @Override
    public long records() {
      return files.firstEntry().getValue().records();
    }

    @Override
    public Reader open() {
      OpenColumns reader = new OpenColumns(new LinkedHashMap<>());
      try {
        files.forEach((name, file) -> reader.files().put(name, file.open()));
      } catch (RuntimeException e) {
        reader.close();
        throw e;
      }
      return reader;
    }
  }

  private record OpenColumns(Map<String, IdxFile.Reader> files) implements Reader {
    @Override
    public Batch read(long from, long to) {
      Map<String, Tensor> tensors = new LinkedHashMap<>();
      files.forEach((name, file) -> tensors.put(name, file.read(from, to)));
      return new Batch(Math.toIntExact(to - from), tensors, Map.of(), null);
    }

    @Override
    public void close() {
      files.values().forEach(IdxFile.Reader::close);
    }
  }
}
