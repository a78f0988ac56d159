package dev.paceline.strategy;

import dev.paceline.error.InvalidArgumentException;
import java.io.Serializable;

/**
 * The name of a step, which takes effect once however often it is scheduled. Number a sequence's
 * steps from 0 without gaps: servers remember them as ranges.
 */
public record StepId(String sequence, long index) implements Serializable {
  private static final int MAX_SEQUENCE_CHARS = 256;

  public StepId {
    if (sequence.isEmpty() || sequence.length() > MAX_SEQUENCE_CHARS) {
      throw new InvalidArgumentException(
          "a sequence's name must have 1 to " + MAX_SEQUENCE_CHARS + " characters");
    }
    if (index < 0 || index == Long.MAX_VALUE) {
      throw new InvalidArgumentException(index + " is out of range for a step's index");
    }
  }

  @Override
  public String toString() {
    return sequence + "#" + index;
  }
}
