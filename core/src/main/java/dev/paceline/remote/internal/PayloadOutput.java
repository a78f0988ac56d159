package dev.paceline.remote.internal;

import java.io.OutputStream;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;

/** Collects bytes in chunks, so that it never copies what it has and can pass 2 GiB. */
final class PayloadOutput extends OutputStream {
  private static final int FIRST_CHUNK_BYTES = 768;
  private static final int LARGEST_CHUNK_BYTES = 1 << 20;

  private final List<MemorySegment> parts = new ArrayList<>();
  private byte[] chunk = new byte[FIRST_CHUNK_BYTES];
  private int used;

  @Override
  public void write(int value) {
    makeRoom();
    chunk[used++] = (byte) value;
  }

  @Override
  public void write(byte[] bytes, int offset, int length) {
    for (int done = 0; done < length; ) {
      makeRoom();
      int count = Math.min(length - done, chunk.length - used);
      System.arraycopy(bytes, offset + done, chunk, used, count);
      used += count;
      done += count;
    }
  }

  /** Returns all that was written, in a list that the caller may add to. Call it once. */
  List<MemorySegment> finish() {
    parts.add(MemorySegment.ofArray(chunk).asSlice(0, used));
    return parts;
  }

  private void makeRoom() {
    if (used == chunk.length) {
      parts.add(MemorySegment.ofArray(chunk));
      chunk = new byte[Math.min(chunk.length * 4, LARGEST_CHUNK_BYTES)];
      used = 0;
    }
  }
}
