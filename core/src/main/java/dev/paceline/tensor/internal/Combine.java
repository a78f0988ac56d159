package dev.paceline.tensor.internal;

/** How {@link Kernels#combine} joins two elements. Integers wrap, and NaN wins MIN and MAX. */
public enum Combine {
  ADD,
  SUBTRACT,
  MULTIPLY,
  /** Integers truncate towards zero, and refuse a divisor of zero. */
  DIVIDE,
  MIN,
  MAX
}
