package dev.paceline.data.internal;

import dev.paceline.error.DataLossException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.Shape;
import java.io.Serializable;
import java.util.List;

/**
 * What the header of an IDX or NumPy file says. The first dimension counts the records.
 *
 * @param columnMajor whether the first index varies fastest, as in Fortran
 * @param start where the values start
 */
record ArrayHeader(ElementType type, List<Long> dims, boolean columnMajor, long start)
    implements Serializable {
  private static final long MAX_RECORD_BYTES = 1L << 30;
  private static final long MAX_FILE_BYTES = 1L << 62;

  /** Refuses a shape whose arithmetic could overflow. */
  ArrayHeader checked(String file) {
    if (dims.isEmpty()) {
      throw new InvalidArgumentException(file + " has no dimension that could count its records");
    }
    long recordBytes = type.storedBytes();
    for (long dim : dims.subList(1, dims.size())) {
      if (dim == 0 || dim > MAX_RECORD_BYTES / recordBytes) {
        throw new DataLossException(
            "%s claims the shape %s, but a record must take from 1 byte to 1 GiB"
                .formatted(file, dims));
      }
      recordBytes *= dim;
    }
    if (records() > MAX_FILE_BYTES / recordBytes) {
      throw new DataLossException(
          "%s claims the shape %s, which no file can hold".formatted(file, dims));
    }
    return this;
  }

  long records() {
    return dims.getFirst();
  }

  long recordElements() {
    return dims.stream().skip(1).reduce(1L, Math::multiplyExact);
  }

  /** The length of the uncompressed file. */
  long end() {
    return start + records() * recordElements() * type.storedBytes();
  }

  Shape shapeOf(long records) {
    long[] shape = dims.stream().mapToLong(Long::longValue).toArray();
    shape[0] = records;
    return Shape.of(shape);
  }
}
