package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** A gradient held a NaN or an infinity, and was not applied. */
public final class NonFiniteException extends PacelineException {
  public NonFiniteException(String message) {
    this(message, null, null);
  }

  public NonFiniteException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public NonFiniteException(String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.NON_FINITE, message, task, cause);
  }
}
