package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** A file, variable or other named thing does not exist. */
public final class NotFoundException extends PacelineException {
  public NotFoundException(String message) {
    this(message, null, null);
  }

  public NotFoundException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public NotFoundException(String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.NOT_FOUND, message, task, cause);
  }
}
