package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** The work was cancelled or its thread interrupted. It can be started again. */
public final class CancelledException extends PacelineException {
  public CancelledException(String message) {
    this(message, null, null);
  }

  public CancelledException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public CancelledException(String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.CANCELLED, message, task, cause);
  }
}
