package dev.paceline.storage;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import dev.paceline.error.CancelledException;
import dev.paceline.error.DataLossException;
import java.io.EOFException;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;

/**
 * An open local file. It avoids {@code FileChannel}, which an interrupt closes for every thread:
 * one cancelled step must not break the reader that the next step uses.
 */
final class LocalFile implements StoredFile {
  private static final int CHUNK_BYTES = 64 << 10;

  private final Path path;
  private final RandomAccessFile file;
  private final long size;
  private final byte[] chunk = new byte[CHUNK_BYTES];

  LocalFile(Path path) throws IOException {
    this.path = path;
    this.file = new RandomAccessFile(path.toFile(), "r");
    this.size = file.length();
  }

  @Override
  public long size() {
    return size;
  }

  @Override
  public synchronized void read(long offset, MemorySegment target) {
    try {
      file.seek(offset);
      for (long done = 0; done < target.byteSize(); done += CHUNK_BYTES) {
        if (Thread.currentThread().isInterrupted()) {
          throw new CancelledException("cannot read " + path + ": interrupted");
        }
        int count = (int) Math.min(CHUNK_BYTES, target.byteSize() - done);
        file.readFully(chunk, 0, count);
        MemorySegment.copy(chunk, 0, target, JAVA_BYTE, done, count);
      }
    } catch (EOFException e) {
      throw new DataLossException(
          path + " is truncated: it ends before byte " + (offset + target.byteSize()), e);
    } catch (IOException e) {
      throw FileStorage.failure("read", path, e);
    }
  }

  @Override
  public void close() {
    try {
      file.close();
    } catch (IOException e) {
      throw FileStorage.failure("close", path, e);
    }
  }
}
