package dev.paceline.ps.internal.server;

import dev.paceline.error.InvalidArgumentException;
import java.lang.foreign.MemorySegment;

/** A request's bulk bytes, which its writes take their operands from in turn. */
final class Operands {
  private final MemorySegment bulk;
  private long offset;

  Operands(MemorySegment bulk) {
    this.bulk = bulk;
  }

  MemorySegment take(long bytes) {
    if (bytes < 0 || bytes > bulk.byteSize() - offset) {
      throw new InvalidArgumentException("a request has fewer bytes than it describes");
    }
    offset += bytes;
    return bulk.asSlice(offset - bytes, bytes);
  }

  MemorySegment takeLongs(long count) {
    // Clamped, since a product that overflowed could pass for a size that fits.
    return take(Math.clamp(count, -1, bulk.byteSize() + 1) * Long.BYTES);
  }

  MemorySegment rest() {
    return take(bulk.byteSize() - offset);
  }
}
