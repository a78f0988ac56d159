package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** Memory, space or a stated limit ran out. */
public final class ResourceExhaustedException extends PacelineException {
  public ResourceExhaustedException(String message) {
    this(message, null, null);
  }

  public ResourceExhaustedException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public ResourceExhaustedException(
      String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.RESOURCE_EXHAUSTED, message, task, cause);
  }
}
