package dev.paceline.checkpoint;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import dev.paceline.checkpoint.SafetensorsHeader.Entry;
import dev.paceline.error.DataLossException;
import dev.paceline.storage.Storage;
import dev.paceline.storage.StoredFile;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Tensor;
import dev.paceline.tensor.internal.TensorMemory;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.foreign.MemorySegment;
import java.net.URI;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/**
 * Reads and writes safetensors files, which PyTorch and others open without running any code. Every
 * {@link DType} but {@code STRING} can be stored, at any size.
 */
public final class Safetensors {
  private static final int CHUNK_BYTES = 256 << 10;

  private Safetensors() {}

  /** What a file holds. Both maps are sorted by name and cannot be changed. */
  public record Contents(Map<String, Tensor> tensors, Map<String, String> metadata) {
    /** Copies the maps. */
    public Contents {
      tensors = Collections.unmodifiableMap(new TreeMap<>(tensors));
      metadata = Collections.unmodifiableMap(new TreeMap<>(metadata));
    }
  }

  /** Creates or replaces a file, all or nothing. Equal contents give equal bytes. */
  public static void write(URI file, Map<String, Tensor> tensors, Map<String, String> metadata) {
    SafetensorsHeader header = SafetensorsHeader.describing(tensors, metadata);
    byte[] encoded = header.encode();
    Storage.of(file)
        .put(
            file,
            out -> {
              out.write(encoded);
              byte[] chunk = new byte[CHUNK_BYTES];
              for (Entry entry : header.entries()) {
                Tensor tensor = Objects.requireNonNull(tensors.get(entry.name()));
                copy(TensorMemory.bytes(tensor), chunk, out);
              }
            });
  }

  /** Creates or replaces a local file, all or nothing. */
  public static void write(Path file, Map<String, Tensor> tensors, Map<String, String> metadata) {
    write(file.toUri(), tensors, metadata);
  }

  /**
   * Reads a whole file. Its header is checked against its length before any tensor is allocated.
   *
   * @throws DataLossException if the file breaks a rule of the format
   * @throws dev.paceline.error.InvalidArgumentException if it holds a type that {@link DType} lacks
   */
  public static Contents read(URI file) {
    String name = Storage.describe(file);
    try (StoredFile stored = Storage.of(file).open(file)) {
      SafetensorsHeader header = new SafetensorsParser(name).parse(stored);
      long dataStart = stored.size() - header.dataBytes();
      Map<String, Tensor> tensors = new TreeMap<>();
      for (Entry entry : header.entries()) {
        MemorySegment bytes = TensorMemory.allocate(entry.end() - entry.begin());
        stored.read(dataStart + entry.begin(), bytes);
        if (entry.type().dtype == DType.BOOL) {
          checkBooleans(bytes, entry, name);
        }
        tensors.put(entry.name(), TensorMemory.wrap(entry.type().dtype, entry.shape(), bytes));
      }
      return new Contents(tensors, header.metadata());
    }
  }

  /** Reads a whole local file. */
  public static Contents read(Path file) {
    return read(file.toUri());
  }

  private static void copy(MemorySegment bytes, byte[] chunk, OutputStream out) throws IOException {
    for (long done = 0; done < bytes.byteSize(); done += chunk.length) {
      int count = (int) Math.min(chunk.length, bytes.byteSize() - done);
      MemorySegment.copy(bytes, JAVA_BYTE, done, chunk, 0, count);
      out.write(chunk, 0, count);
    }
  }

  private static void checkBooleans(MemorySegment bytes, Entry entry, String file) {
    for (long i = 0; i < bytes.byteSize(); i++) {
      if ((bytes.get(JAVA_BYTE, i) & ~1) != 0) {
        throw new DataLossException(
            "%s is corrupt: element %d of the BOOL tensor '%s' is neither 0 nor 1"
                .formatted(file, i, entry.name()));
      }
    }
  }
}
