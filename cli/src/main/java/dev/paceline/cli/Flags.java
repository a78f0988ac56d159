package dev.paceline.cli;

import dev.paceline.error.InvalidArgumentException;

/** Checks of flags' values that name the flag. */
final class Flags {
  private Flags() {}

  static void checkRange(String flag, long value, long min, long max) {
    if (value < min || value > max) {
      throw new InvalidArgumentException(
          "%s must be %s, not %d"
              .formatted(flag, value < min ? "at least " + min : "at most " + max, value));
    }
  }
}
