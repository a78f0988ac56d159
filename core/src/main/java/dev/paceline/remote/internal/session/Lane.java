package dev.paceline.remote.internal.session;

import dev.paceline.cluster.TaskId;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.PacelineException;
import dev.paceline.error.UnavailableException;
import dev.paceline.remote.RemoteExecutor;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.List;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** An executor: its calls are sent one at a time, by a thread that it has only while it is busy. */
final class Lane implements RemoteExecutor {
  private static final Logger LOG = LoggerFactory.getLogger(Lane.class);
  private static final int CAPACITY = 1 << 16;
  private static final int MAX_UNSEEN_ERRORS = 1024;

  private final Caller caller;
  private final Consumer<Lane> onClose;

  /** The first is running. */
  private final Deque<Call> queue = new ArrayDeque<>();

  private final Deque<Call> failed = new ArrayDeque<>();
  private long submitted;
  private long lost;
  private volatile boolean closed;

  Lane(Caller caller, Consumer<Lane> onClose) {
    this.caller = caller;
    this.onClose = onClose;
  }

  Caller caller() {
    return caller;
  }

  void requireOpen() {
    if (closed) {
      throw new FailedPreconditionException("the executor is closed");
    }
  }

  void add(Call call) {
    synchronized (this) {
      while (queue.size() >= CAPACITY) {
        awaitEnded(submitted - CAPACITY + 1);
      }
      queue.add(call);
      submitted++;
      if (queue.size() > 1) {
        return;
      }
    }
    caller.threads().execute(() -> drain(call));
  }

  /** Waits for the calls submitted so far. */
  synchronized void awaitTurn() {
    awaitEnded(submitted);
  }

  @Override
  public void awaitPending() {
    awaitTurn();
    throwUnseen();
  }

  synchronized void throwUnseen() {
    if (lost > 0) {
      LOG.warn("{} submitted calls were lost with dead workers", lost);
      lost = 0;
    }
    try {
      for (Call call : failed) {
        if (call.unseenError() != null) {
          call.await();
        }
      }
    } finally {
      failed.clear();
    }
  }

  @Override
  public void cancelPending() {
    List<Call> pending;
    synchronized (this) {
      pending = List.copyOf(queue);
    }
    // The last first, so that none starts because the one before it has ended.
    pending.reversed().forEach(Call::cancel);
  }

  @Override
  public void close() {
    closed = true;
    try {
      awaitPending();
    } finally {
      onClose.accept(this);
    }
  }

  private void drain(Call first) {
    for (Call call = first; call != null; call = next()) {
      call.run(() -> {});
    }
  }

  private synchronized @Nullable Call next() {
    Call ended = queue.remove();
    PacelineException error = ended.unseenError();
    if (error != null && isDeadWorker(error)) {
      lost++;
    } else if (error != null) {
      if (failed.size() == MAX_UNSEEN_ERRORS) {
        failed.removeIf(call -> call.unseenError() == null);
      }
      if (failed.size() < MAX_UNSEEN_ERRORS) {
        failed.add(ended);
      }
    }
    notifyAll();
    return queue.peek();
  }

  private static boolean isDeadWorker(PacelineException error) {
    return error instanceof UnavailableException
        && error.task().orElse(null) instanceof TaskId task
        && task.job().equals(TaskId.WORKER);
  }

  private synchronized void awaitEnded(long count) {
    try {
      while (submitted - queue.size() < count) {
        wait();
      }
    } catch (InterruptedException e) {
      throw Waits.interrupted("earlier calls", e);
    }
  }
}
