package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** An argument or setting is wrong whatever the state of the cluster. */
public final class InvalidArgumentException extends PacelineException {
  public InvalidArgumentException(String message) {
    this(message, null, null);
  }

  public InvalidArgumentException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public InvalidArgumentException(
      String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.INVALID_ARGUMENT, message, task, cause);
  }
}
