package dev.paceline.tensor;

import java.util.Locale;

/** The type of a tensor's elements. */
public enum DType {
  FLOAT32(4),
  FLOAT64(8),
  /** IEEE 754 half precision: 5 bits of exponent and 10 of fraction. */
  FLOAT16(2),
  /** The upper half of a float32: its range, with 7 bits of fraction. */
  BFLOAT16(2),
  INT32(4),
  INT64(8),
  UINT8(1),
  BOOL(1),
  STRING(0);

  private final int byteSize;

  DType(int byteSize) {
    this.byteSize = byteSize;
  }

  /** The bytes in one element, or 0 for {@link #STRING}, whose elements vary in size. */
  public int byteSize() {
    return byteSize;
  }

  /** Whether this is one of the four floating-point types. */
  public boolean isFloating() {
    return this == FLOAT32 || this == FLOAT64 || this == FLOAT16 || this == BFLOAT16;
  }

  /** Whether this is int32, int64 or uint8. */
  public boolean isInteger() {
    return this == INT32 || this == INT64 || this == UINT8;
  }

  /** The name in lower case, such as {@code float32}. */
  @Override
  public String toString() {
    return name().toLowerCase(Locale.ROOT);
  }
}
