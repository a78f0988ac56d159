package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** The work was given up or superseded. Trying it again unchanged will not help. */
public final class AbortedException extends PacelineException {
  public AbortedException(String message) {
    this(message, null, null);
  }

  public AbortedException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public AbortedException(String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.ABORTED, message, task, cause);
  }
}
