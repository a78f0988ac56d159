package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** A file or message is truncated or corrupt. */
public final class DataLossException extends PacelineException {
  public DataLossException(String message) {
    this(message, null, null);
  }

  public DataLossException(String message, @Nullable Throwable cause) {
    this(message, null, cause);
  }

  public DataLossException(String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(ErrorCode.DATA_LOSS, message, task, cause);
  }
}
