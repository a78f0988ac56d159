package dev.paceline.remote;

import dev.paceline.cluster.DeviceName;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.DeadlineExceededException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.NotFoundException;
import dev.paceline.remote.internal.session.HostedCall;
import java.time.Duration;
import org.jspecify.annotations.Nullable;

/**
 * A place that runs functions and holds their results. Only Paceline implements this interface.
 *
 * <p>{@code call} waits for the function and throws its error. {@code submit} returns at once, and
 * the error surfaces at the next fetch or wait. Both refuse an unknown device, or a function that
 * cannot be shipped, with an {@link InvalidArgumentException}. A function runs at most once.
 *
 * <p>A function starts after those submitted earlier to the same device, or {@linkplain #on
 * executor}, and after the refs that it takes or captures are done. An input from another task is
 * copied directly from there.
 */
public interface Device {
  /** The device of the function that this thread is running. */
  static Device current() {
    return HostedCall.current().device();
  }

  /** The full name. */
  DeviceName name();

  /** The task that has this device. */
  TaskId task();

  /** Runs the function and waits for it. Interrupting the wait cancels it. */
  <R extends @Nullable Object> Ref<R> call(RemoteSupplier<R> function);

  /** The same for a function without a result. */
  void call(RemoteRunnable function);

  /** The same for a function of a remote value. */
  <A extends @Nullable Object, R extends @Nullable Object> Ref<R> call(
      RemoteFunction<A, R> function, Ref<A> input);

  /** The same for a function of two. For more, capture the refs and fetch them in the function. */
  <A extends @Nullable Object, B extends @Nullable Object, R extends @Nullable Object> Ref<R> call(
      RemoteBiFunction<A, B, R> function, Ref<A> first, Ref<B> second);

  /** Queues the function. It blocks only while 65,536 others are queued before it. */
  <R extends @Nullable Object> Ref<R> submit(RemoteSupplier<R> function);

  /** The same for a function without a result. */
  Ref<@Nullable Void> submit(RemoteRunnable function);

  /** The same for a function of a remote value. */
  <A extends @Nullable Object, R extends @Nullable Object> Ref<R> submit(
      RemoteFunction<A, R> function, Ref<A> input);

  /** The same for a function of two. */
  <A extends @Nullable Object, B extends @Nullable Object, R extends @Nullable Object>
      Ref<R> submit(RemoteBiFunction<A, B, R> function, Ref<A> first, Ref<B> second);

  /** This device, with calls that take their turn on the executor. A shipped copy has none. */
  Device on(RemoteExecutor executor);

  /**
   * This device, with calls that are cancelled and fail with a {@link DeadlineExceededException}
   * unless they end this long after they were made.
   */
  Device withTimeout(Duration timeout);

  /**
   * Attaches to the value of this name, after building it on the device if there is none. It
   * outlives the session, and any client can attach to it.
   */
  default <T> Ref<T> shared(String name, RemoteSupplier<T> initializer) {
    return call(() -> HostedCall.current().shared(name, initializer));
  }

  /**
   * Attaches to a shared value.
   *
   * @throws NotFoundException if the device has none of this name
   * @throws InvalidArgumentException if it is of another type
   */
  default <T> Ref<T> shared(String name, Class<T> type) {
    return call(() -> HostedCall.current().shared(name, type));
  }

  /** Takes a name away, and says whether it existed. The value is freed with its last ref. */
  default boolean unshare(String name) {
    try (Ref<Boolean> existed = call(() -> HostedCall.current().unshare(name))) {
      return existed.fetch();
    }
  }

  /** What the device holds now, for all its clients. It does not wait for pending calls. */
  MemoryReport memory();
}
