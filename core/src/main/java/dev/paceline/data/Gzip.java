package dev.paceline.data;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.file.StandardOpenOption.DELETE_ON_CLOSE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;

import dev.paceline.error.CancelledException;
import dev.paceline.error.ResourceExhaustedException;
import dev.paceline.storage.StoredFile;
import dev.paceline.tensor.internal.TensorMemory;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.channels.Channels;
import java.nio.channels.ClosedByInterruptException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.util.Arrays;
import java.util.zip.GZIPInputStream;
import java.util.zip.ZipException;

/**
 * Random access to gzip files, which can only be decompressed from the start. An {@code
 * IOException} from here always means a damaged stream.
 */
final class Gzip {
  /** Larger contents go to a temporary file, so that a file need not fit in memory. */
  static final long MAX_MEMORY_BYTES = 64 << 20;

  private static final int BUFFER_BYTES = 64 << 10;

  private Gzip() {}

  static boolean isUsedBy(StoredFile file) {
    byte[] magic = new byte[2];
    if (file.size() >= magic.length) {
      file.read(0, MemorySegment.ofArray(magic));
    }
    return Arrays.equals(magic, new byte[] {0x1f, (byte) 0x8b});
  }

  static InputStream stream(StoredFile file) throws IOException {
    return new GZIPInputStream(file.stream(), BUFFER_BYTES);
  }

  /** Verifies the stream and returns its uncompressed length, but stops once past the limit. */
  static long measure(StoredFile file, long limit) throws IOException {
    return decompress(file, limit, (_, _, _) -> {});
  }

  /** Returns the contents, which must be {@code length} bytes. The collector frees them. */
  static MemorySegment inflate(StoredFile file, long length, long maxMemoryBytes)
      throws IOException {
    if (length > maxMemoryBytes) {
      return spill(file, length);
    }
    MemorySegment contents = TensorMemory.allocate(length);
    decompressExactly(
        file,
        length,
        (offset, bytes, count) -> MemorySegment.copy(bytes, 0, contents, JAVA_BYTE, offset, count));
    return contents;
  }

  private static MemorySegment spill(StoredFile file, long length) throws IOException {
    // On Unix the file loses its name as it opens, so a killed worker leaves nothing behind.
    try (FileChannel channel =
        FileChannel.open(Files.createTempFile("paceline-", null), READ, WRITE, DELETE_ON_CLOSE)) {
      OutputStream out = Channels.newOutputStream(channel);
      decompressExactly(file, length, (_, bytes, count) -> out.write(bytes, 0, count));
      return channel.map(FileChannel.MapMode.READ_ONLY, 0, length, Arena.ofAuto());
    } catch (ZipException | EOFException damaged) {
      throw damaged;
    } catch (ClosedByInterruptException e) {
      throw new CancelledException("interrupted while decompressing", e);
    } catch (IOException e) {
      throw new ResourceExhaustedException(
          "cannot decompress %d bytes into %s: %s"
              .formatted(length, System.getProperty("java.io.tmpdir"), e),
          e);
    }
  }

  private static void decompressExactly(StoredFile file, long length, Sink sink)
      throws IOException {
    if (decompress(file, length, sink) != length) {
      throw new ZipException("it no longer holds " + length + " bytes");
    }
  }

  private static long decompress(StoredFile file, long limit, Sink sink) throws IOException {
    try (InputStream in = stream(file)) {
      byte[] buffer = new byte[BUFFER_BYTES];
      long total = 0;
      for (int count = in.read(buffer); count >= 0; count = in.read(buffer)) {
        if (total + count > limit) {
          return total + count;
        }
        sink.accept(total, buffer, count);
        total += count;
      }
      return total;
    }
  }

  private interface Sink {
    void accept(long offset, byte[] bytes, int count) throws IOException;
  }
}
