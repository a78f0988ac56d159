package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** A bounded wait ran out. What was waited for may still happen. */
public final class DeadlineExceededException extends PacelineException {
  public DeadlineExceededException(String message) {
    this(message, null, null);
  }

  public DeadlineExceededException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public DeadlineExceededException(
      String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.DEADLINE_EXCEEDED, message, task, cause);
  }
}
