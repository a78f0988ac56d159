package dev.paceline.storage;

import java.io.InputStream;
import java.lang.foreign.MemorySegment;
import java.util.Objects;

/** Reads a part of a stored file in order, one range for each call. */
final class RangeStream extends InputStream {
  private final StoredFile file;
  private final long end;
  private long position;

  RangeStream(StoredFile file, long from, long to) {
    this.file = file;
    this.position = from;
    this.end = to;
  }

  @Override
  public int read() {
    byte[] one = new byte[1];
    return read(one, 0, 1) < 0 ? -1 : Byte.toUnsignedInt(one[0]);
  }

  @Override
  public int read(byte[] target, int offset, int length) {
    Objects.checkFromIndexSize(offset, length, target.length);
    int count = Math.min(length, available());
    if (count == 0) {
      return length == 0 ? 0 : -1;
    }
    file.read(position, MemorySegment.ofArray(target).asSlice(offset, count));
    position += count;
    return count;
  }

  @Override
  public int available() {
    return Math.clamp(end - position, 0, Integer.MAX_VALUE);
  }
}
