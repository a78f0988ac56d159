package dev.paceline.ps;

import dev.paceline.error.CancelledException;
import dev.paceline.error.DeadlineExceededException;
import java.time.Duration;
import java.util.concurrent.CompletionStage;
import org.jspecify.annotations.Nullable;

/**
 * The result of a scheduled closure. Once it is done, the value is held by the coordinator, and
 * outlives every worker. Only the coordinator implements this interface.
 */
public interface RemoteValue<T extends @Nullable Object> {
  /**
   * Waits for the closure, and returns a copy of its result or throws its error.
   *
   * @throws CancelledException if the closure was cancelled, in which case a step changed nothing
   * @throws dev.paceline.error.FailedPreconditionException if it is a step with a result, and
   *     {@linkplain #wasSkipped was skipped}
   */
  T fetch();

  /**
   * Does the same with a bound on the wait.
   *
   * @throws DeadlineExceededException if it is still not done then; the closure goes on
   */
  T fetch(Duration timeout);

  /** Whether the closure has ended in any way, so that {@link #fetch()} will not wait. */
  boolean isDone();

  /**
   * Waits for the closure, and says whether it is a named step that had been applied before, and so
   * did not run.
   */
  boolean wasSkipped();

  /**
   * Withdraws or interrupts this closure alone, without waiting. A step that commits in spite of it
   * still reports success.
   */
  void cancel();

  /** The result as a stage, which completes on a thread that may block. */
  CompletionStage<T> toCompletionStage();
}
