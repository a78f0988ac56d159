package dev.paceline.remote;

import dev.paceline.error.DeadlineExceededException;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.UnavailableException;
import java.time.Duration;
import java.util.concurrent.CompletionStage;
import org.jspecify.annotations.Nullable;

/**
 * A value that lives on a device, or the promise of one. Only Paceline implements this interface.
 *
 * <p>The value is freed, and closed if it is {@link AutoCloseable}, once the ref that its call
 * returned is closed or unreachable and no pending call needs it. Shipped copies of a ref do not
 * keep it.
 */
public interface Ref<T extends @Nullable Object> extends AutoCloseable {
  /** Where the value lives. */
  Device device();

  /**
   * Waits for the call, and returns a copy of its value or throws its error. A function on the
   * value's own task gets the value itself.
   *
   * @throws UnavailableException if its task has died
   * @throws FailedPreconditionException if its task was removed or replaced
   */
  T fetch();

  /**
   * Does the same with a bound on the wait.
   *
   * @throws DeadlineExceededException if it takes longer; the call goes on
   */
  T fetch(Duration timeout);

  /** Waits for the call and throws its error, but leaves the value where it is. */
  Ref<T> await();

  /** Whether the call has ended in any way. */
  boolean isDone();

  /** Withdraws or interrupts the call, and those that it made, unless it has ended. */
  void cancel();

  /** The fetched value as a stage, which completes on a thread that may block. */
  CompletionStage<T> toCompletionStage();

  /** Gives the value up without waiting for the garbage collector. It cancels nothing. */
  @Override
  void close();
}
