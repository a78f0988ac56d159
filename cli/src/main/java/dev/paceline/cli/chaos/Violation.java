package dev.paceline.cli.chaos;

/** A way to break the promise that every step takes effect exactly once. */
public enum Violation {
  LOST,
  DOUBLED,
  PARTIAL
}
