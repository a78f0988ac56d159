package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** The call is not allowed in the present state, which must be mended first. */
public final class FailedPreconditionException extends PacelineException {
  public FailedPreconditionException(String message) {
    this(message, null, null);
  }

  public FailedPreconditionException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public FailedPreconditionException(
      String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.FAILED_PRECONDITION, message, task, cause);
  }
}
