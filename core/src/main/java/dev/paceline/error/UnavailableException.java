package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** A task died, restarted or cannot be reached. */
public final class UnavailableException extends PacelineException {
  public UnavailableException(String message) {
    this(message, null, null);
  }

  public UnavailableException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public UnavailableException(String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.UNAVAILABLE, message, task, cause);
  }
}
