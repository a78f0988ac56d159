package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** An invariant of Paceline's own is broken. This is a bug. */
public final class InternalException extends PacelineException {
  public InternalException(String message) {
    this(message, null, null);
  }

  public InternalException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public InternalException(String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.INTERNAL, message, task, cause);
  }
}
