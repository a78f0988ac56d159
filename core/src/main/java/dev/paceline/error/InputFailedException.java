package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** A closure's input, a per-worker value or dataset, could not be built. The cause says why. */
public final class InputFailedException extends PacelineException {
  public InputFailedException(String message) {
    this(message, null, null);
  }

  public InputFailedException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public InputFailedException(String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.INPUT_FAILED, message, task, cause);
  }
}
