package dev.paceline.ps.internal.protocol;

import dev.paceline.cluster.TaskId;
import java.util.LinkedHashSet;
import java.util.SequencedSet;

/**
 * The scheduler's view of one connected worker.
 *
 * <p>A worker runs one closure at a time, but a round trip for each would leave it idle most of the
 * time when closures are short. So it is kept supplied with about 80 ms of work, judged by how long
 * recent closures ran. Long closures go out one by one.
 */
final class WorkerSlot {
  static final int MAX_WINDOW = 128;
  private static final long SUPPLY_NANOS = 80_000_000;
  private static final long MIN_SHARED_NANOS = 10_000_000;

  final TaskId task;
  final SequencedSet<Attempt> assigned = new LinkedHashSet<>();
  boolean leaving;
  private long typicalNanos = SUPPLY_NANOS;
  private boolean reportedSinceTick;
  private boolean reportedSinceSupplied;

  WorkerSlot(TaskId task) {
    this.task = task;
  }

  /** A busy worker gets more only in answer to its reports, so that closures go in batches. */
  boolean wantsMore() {
    return !leaving && (assigned.isEmpty() || (reportedSinceSupplied && room() > 0));
  }

  void supply(Attempt attempt) {
    assigned.add(attempt);
    reportedSinceSupplied = false;
  }

  /** How many more closures it can take. */
  int room() {
    if (!assigned.isEmpty() && assigned.getFirst().closure().suspect) {
      return 0;
    }
    return Math.clamp(SUPPLY_NANOS / Math.max(1, typicalNanos), 1, MAX_WINDOW) - assigned.size();
  }

  /** Sharing out less work than a few round trips take would cost more than it saves. */
  boolean hasItsShare(int fairShare) {
    return assigned.size() >= fairShare && assigned.size() * typicalNanos >= MIN_SHARED_NANOS;
  }

  void ran(long nanos) {
    typicalNanos = (3 * typicalNanos + Math.min(nanos, 4 * SUPPLY_NANOS)) / 4;
    reportedSinceTick = true;
    reportedSinceSupplied = true;
  }

  /** Returns whether closures have sat behind a slow one for a whole tick. */
  boolean tick() {
    boolean stuck = !reportedSinceTick && assigned.size() > 1;
    if (stuck) {
      typicalNanos = SUPPLY_NANOS;
    }
    reportedSinceTick = assigned.size() <= 1;
    return stuck;
  }
}
