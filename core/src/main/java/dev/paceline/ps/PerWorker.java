package dev.paceline.ps;

import dev.paceline.ps.internal.worker.ClosureRun;
import java.io.Serializable;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * A value that each worker builds for itself, on first use, and keeps from closure to closure: a
 * model, an open dataset, a tokenizer. A closure that captures it ships only a reference. A worker
 * that restarts builds it again.
 */
public final class PerWorker<T> implements Serializable, AutoCloseable {
  private final transient long id;
  private final transient @Nullable LongConsumer releaser;

  PerWorker(long id, @Nullable LongConsumer releaser) {
    this.id = id;
    this.releaser = releaser;
  }

  /**
   * Returns this worker's value. Call it on the thread of a scheduled closure, or of a replica in
   * it.
   */
  @SuppressWarnings("unchecked") // It is what a supplier of T returned.
  public T get() {
    return (T) ClosureRun.current().resource(id);
  }

  /**
   * Frees the value on every worker, and closes it if it is {@link AutoCloseable}. Call it on the
   * coordinator, after the closures that use it have ended.
   */
  @Override
  public void close() {
    if (releaser != null) {
      releaser.accept(id);
    }
  }

  private Object writeReplace() {
    return new Shipped(id);
  }

  /** A record, which keeps a closure in the codec's quick format. */
  private record Shipped(long id) implements Serializable {
    private Object readResolve() {
      return new PerWorker<>(id, null);
    }
  }
}
