package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** An iterator has no more data. Trying again does not help. */
public final class OutOfRangeException extends PacelineException {
  public OutOfRangeException(String message) {
    this(message, null, null);
  }

  public OutOfRangeException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public OutOfRangeException(String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.OUT_OF_RANGE, message, task, cause);
  }
}
