package dev.paceline.data;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_LONG_UNALIGNED;
import static java.lang.foreign.ValueLayout.JAVA_SHORT_UNALIGNED;
import static java.nio.ByteOrder.BIG_ENDIAN;
import static java.nio.ByteOrder.LITTLE_ENDIAN;

import dev.paceline.tensor.DType;
import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;
import java.util.Optional;

/** The element types of IDX files, and how their big-endian values become a tensor's. */
enum IdxType {
  UINT8(0x08, 1, DType.UINT8),
  INT8(0x09, 1, DType.INT32),
  INT16(0x0b, 2, DType.INT32),
  INT32(0x0c, 4, DType.INT32),
  FLOAT32(0x0d, 4, DType.FLOAT32),
  FLOAT64(0x0e, 8, DType.FLOAT64);

  private static final ValueLayout.OfShort STORED_16 = JAVA_SHORT_UNALIGNED.withOrder(BIG_ENDIAN);
  private static final ValueLayout.OfInt STORED_32 = JAVA_INT_UNALIGNED.withOrder(BIG_ENDIAN);
  private static final ValueLayout.OfLong STORED_64 = JAVA_LONG_UNALIGNED.withOrder(BIG_ENDIAN);
  private static final ValueLayout.OfInt TENSOR_32 = JAVA_INT_UNALIGNED.withOrder(LITTLE_ENDIAN);
  private static final ValueLayout.OfLong TENSOR_64 = JAVA_LONG_UNALIGNED.withOrder(LITTLE_ENDIAN);

  final int code;
  final int storedBytes;
  final DType dtype;

  IdxType(int code, int storedBytes, DType dtype) {
    this.code = code;
    this.storedBytes = storedBytes;
    this.dtype = dtype;
  }

  static Optional<IdxType> withCode(int code) {
    return Arrays.stream(values()).filter(type -> type.code == code).findFirst();
  }

  /** Returns the values as a tensor's bytes, which may be {@code stored} itself. */
  MemorySegment decode(MemorySegment stored) {
    if (this == UINT8) {
      return stored;
    }
    long count = stored.byteSize() / storedBytes;
    MemorySegment values = TensorMemory.allocate(count * dtype.byteSize());
    switch (storedBytes) {
      case Long.BYTES -> MemorySegment.copy(stored, STORED_64, 0, values, TENSOR_64, 0, count);
      case Integer.BYTES -> MemorySegment.copy(stored, STORED_32, 0, values, TENSOR_32, 0, count);
      default -> {
        for (long i = 0; i < count; i++) {
          int value = this == INT8 ? stored.get(JAVA_BYTE, i) : stored.getAtIndex(STORED_16, i);
          values.setAtIndex(TENSOR_32, i, value);
        }
      }
    }
    return values;
  }
}
