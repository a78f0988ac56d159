package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** One side of a connection did not prove that it holds the cluster's credential. */
public final class UnauthenticatedException extends PacelineException {
  public UnauthenticatedException(String message) {
    this(message, null, null);
  }

  public UnauthenticatedException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public UnauthenticatedException(
      String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.UNAUTHENTICATED, message, task, cause);
  }
}
