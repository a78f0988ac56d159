package dev.paceline.data;

import dev.paceline.error.DataLossException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.Shape;
import java.io.IOException;
import java.io.InputStream;
import java.io.Serializable;
import java.nio.ByteBuffer;
import java.util.HexFormat;
import java.util.List;
import java.util.Optional;
import java.util.stream.LongStream;

/**
 * The start of an IDX file: two zero bytes, a type, a rank, and a big-endian 32-bit size for each
 * dimension.
 */
record IdxHeader(IdxType type, List<Long> dims) implements Serializable {
  private static final long MAX_RECORD_BYTES = 1L << 30;
  private static final int MAGIC_BYTES = 4;

  static IdxHeader read(InputStream in, String file) throws IOException {
    byte[] magic = readFully(in, MAGIC_BYTES, file);
    Optional<IdxType> type = IdxType.withCode(magic[2]);
    if (magic[0] != 0 || magic[1] != 0 || type.isEmpty()) {
      throw new InvalidArgumentException(
          "%s is not an IDX file: it starts with %s, not 00 00 and a type (08, 09, 0b to 0e)"
              .formatted(file, HexFormat.ofDelimiter(" ").formatHex(magic)));
    }
    int rank = Byte.toUnsignedInt(magic[3]);
    if (rank == 0) {
      throw new InvalidArgumentException(file + " has no dimension that could count its records");
    }
    ByteBuffer sizes = ByteBuffer.wrap(readFully(in, rank * Integer.BYTES, file));
    List<Long> dims =
        LongStream.range(0, rank).mapToObj(_ -> Integer.toUnsignedLong(sizes.getInt())).toList();

    // Checked after each factor, so that neither this nor the file's length can overflow.
    long recordBytes = type.get().storedBytes;
    for (long dim : dims.subList(1, rank)) {
      recordBytes *= dim;
      if (recordBytes == 0 || recordBytes > MAX_RECORD_BYTES) {
        throw new DataLossException(
            "%s claims the shape %s, but a record must take from 1 byte to 1 GiB"
                .formatted(file, dims));
      }
    }
    return new IdxHeader(type.get(), dims);
  }

  long records() {
    return dims.getFirst();
  }

  long recordElements() {
    return dims.stream().skip(1).reduce(1L, Math::multiplyExact);
  }

  /** Where a record starts in the uncompressed file. */
  long offsetOf(long record) {
    long headerBytes = MAGIC_BYTES + (long) Integer.BYTES * dims.size();
    return headerBytes + record * recordElements() * type.storedBytes;
  }

  long fileBytes() {
    return offsetOf(records());
  }

  Shape shapeOf(long records) {
    long[] shape = dims.stream().mapToLong(Long::longValue).toArray();
    shape[0] = records;
    return Shape.of(shape);
  }

  private static byte[] readFully(InputStream in, int count, String file) throws IOException {
    byte[] bytes = in.readNBytes(count);
    if (bytes.length < count) {
      throw new DataLossException(file + " is truncated: it ends within the IDX header");
    }
    return bytes;
  }
}
