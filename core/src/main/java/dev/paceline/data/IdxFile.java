package dev.paceline.data;

import dev.paceline.error.DataLossException;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.storage.Storage;
import dev.paceline.storage.StoredFile;
import dev.paceline.tensor.Tensor;
import dev.paceline.tensor.internal.TensorMemory;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.lang.foreign.MemorySegment;
import java.lang.ref.SoftReference;
import java.net.URI;
import org.jspecify.annotations.Nullable;

/** One IDX file that has been checked, and what it looked like then. */
final class IdxFile implements Serializable {
  private final URI location;
  private final long storedBytes;
  private final IdxHeader header;

  /** Spares later readers in this process from decompressing the file again. */
  private transient @Nullable SoftReference<MemorySegment> inflated;

  private IdxFile(URI location, long storedBytes, IdxHeader header) {
    this.location = location;
    this.storedBytes = storedBytes;
    this.header = header;
  }

  /** Checks a whole file in constant memory. */
  static IdxFile inspect(URI location) {
    String name = Storage.describe(location);
    try (StoredFile file = Storage.of(location).open(location)) {
      IdxHeader header = readHeader(file, name);
      long expected = header.fileBytes();
      long actual = Gzip.isUsedBy(file) ? Gzip.measure(file, expected) : file.size();
      if (actual < expected) {
        throw new DataLossException(
            "%s is truncated: it has %d bytes, but its header's shape %s needs %d"
                .formatted(name, actual, header.dims(), expected));
      }
      if (actual > expected) {
        throw new DataLossException(
            "%s is longer than the %d bytes that its header's shape %s needs"
                .formatted(name, expected, header.dims()));
      }
      return new IdxFile(location, file.size(), header);
    } catch (IOException e) {
      throw damagedGzip(name, e);
    }
  }

  long records() {
    return header.records();
  }

  /** The size of a record once it is in a tensor. */
  long recordBytes() {
    return header.recordElements() * header.type().dtype.byteSize();
  }

  Reader open() {
    StoredFile file = Storage.of(location).open(location);
    try {
      if (file.size() != storedBytes || !readHeader(file, toString()).equals(header)) {
        throw new FailedPreconditionException(
            "%s is not the file that the dataset was made from, which had %d bytes and the shape %s"
                .formatted(this, storedBytes, header.dims()));
      }
      return new Reader(file, Gzip.isUsedBy(file) ? inflate(file) : null);
    } catch (RuntimeException e) {
      file.close();
      throw e;
    }
  }

  @Override
  public String toString() {
    return Storage.describe(location);
  }

  private synchronized MemorySegment inflate(StoredFile file) {
    MemorySegment contents = inflated == null ? null : inflated.get();
    if (contents == null) {
      try {
        contents = Gzip.inflate(file, header.fileBytes(), Gzip.MAX_MEMORY_BYTES);
      } catch (IOException e) {
        throw damagedGzip(toString(), e);
      }
      inflated = new SoftReference<>(contents);
    }
    return contents;
  }

  private static IdxHeader readHeader(StoredFile file, String name) {
    try (InputStream in = Gzip.isUsedBy(file) ? Gzip.stream(file) : file.stream()) {
      return IdxHeader.read(in, name);
    } catch (IOException e) {
      throw damagedGzip(name, e);
    }
  }

  /** Storage throws no checked exceptions, so any comes from decompressing. */
  private static DataLossException damagedGzip(String name, IOException cause) {
    return new DataLossException(
        cause instanceof EOFException
            ? name + " is truncated: its gzip stream ends early"
            : name + " is corrupt: its gzip stream is damaged (" + cause.getMessage() + ")",
        cause);
  }

  /** The file, open in this process. */
  final class Reader implements AutoCloseable {
    private final StoredFile file;
    private final @Nullable MemorySegment contents;

    private Reader(StoredFile file, @Nullable MemorySegment contents) {
      this.file = file;
      this.contents = contents;
    }

    Tensor read(long from, long to) {
      long offset = header.offsetOf(from);
      long length = header.offsetOf(to) - offset;
      MemorySegment stored;
      if (contents != null) {
        stored = contents.asSlice(offset, length);
      } else {
        stored = TensorMemory.allocate(length);
        file.read(offset, stored);
      }
      IdxType type = header.type();
      return TensorMemory.wrap(type.dtype, header.shapeOf(to - from), type.decode(stored));
    }

    @Override
    public void close() {
      file.close();
    }
  }
}
