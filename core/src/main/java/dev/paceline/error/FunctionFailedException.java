package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** A user's function threw on another task. The cause is what it threw. */
public final class FunctionFailedException extends PacelineException {
  public FunctionFailedException(String message) {
    this(message, null, null);
  }

  public FunctionFailedException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public FunctionFailedException(
      String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.FUNCTION_FAILED, message, task, cause);
  }
}
