package dev.paceline.error;

import java.util.Optional;
import org.jspecify.annotations.Nullable;

/**
 * Every failure that Paceline reports. Decide on the subclass or {@link #code()} and on {@link
 * #task()}, never on the message. An error that crossed from another process keeps its class, and
 * its {@linkplain #getCause() cause} keeps the remote stack trace.
 */
public abstract class PacelineException extends RuntimeException {
  private final ErrorCode code;
  private final @Nullable TaskName task;

  PacelineException(
      ErrorCode code, String message, @Nullable TaskName task, @Nullable Throwable cause) {
    super(message, cause);
    this.code = code;
    this.task = task;
  }

  /** What kind of failure this is. */
  public final ErrorCode code() {
    return code;
  }

  /** The task at fault, which need not be the task that reported the error. */
  public final Optional<TaskName> task() {
    return Optional.ofNullable(task);
  }
}
