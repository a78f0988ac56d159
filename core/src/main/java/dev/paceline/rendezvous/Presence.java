package dev.paceline.rendezvous;

import dev.paceline.cluster.TaskId;
import dev.paceline.error.AbortedException;
import dev.paceline.error.PacelineException;
import dev.paceline.error.UnavailableException;
import dev.paceline.rendezvous.internal.wire.TaskRecord;
import dev.paceline.transport.internal.Failures;
import java.time.Duration;
import java.util.Collection;
import java.util.Optional;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.UnaryOperator;

/** This process's place in the {@link Roster}, and its view of what has befallen the others. */
final class Presence {
  final TaskId task;
  final long incarnation = ThreadLocalRandom.current().nextLong(1, Long.MAX_VALUE);

  private final Rendezvous rendezvous;
  private final Roster beforeJoining;

  Presence(Rendezvous rendezvous, TaskId task, Duration heartbeatTimeout) {
    this.rendezvous = rendezvous;
    this.task = task;
    this.beforeJoining = Roster.read(rendezvous);
    // The pulse goes first, so that nobody sees this record without it. Closing the rendezvous
    // ends the lease.
    if (!rendezvous.lease(heartbeatTimeout).put(Roster.pulseKey(task), Roster.pulse(incarnation))) {
      throw refusal();
    }
    rendezvous.put(
        Roster.recordKey(task),
        TaskRecord.newBuilder().setIncarnation(incarnation).build().toByteArray());
  }

  /** Reads the roster, unless the others have given this process up. */
  Roster roster() {
    Roster roster = Roster.read(rendezvous);
    if (!roster.isPresent(task, incarnation)) {
      throw refusal();
    }
    return roster;
  }

  /** Records the first error of this process; later ones usually only follow from it. */
  void report(PacelineException error) {
    update(record -> record.hasError() ? record : record.setError(Failures.encode(error)));
  }

  void leave() {
    update(record -> record.setLeft(true));
  }

  /** Why it is in vain to wait for these tasks, if it is. {@code wait} names the wait. */
  Optional<PacelineException> obstacle(Roster roster, Collection<TaskId> awaited, String wait) {
    if (!roster.isPresent(task, incarnation)) {
      return Optional.of(refusal());
    }
    for (TaskId other : roster.tasks()) {
      if (roster.state(other) == TaskState.FAILED && isNews(roster, other)) {
        return roster.error(other).map(error -> aborted(other, error));
      }
    }
    return awaited.stream()
        .filter(other -> hasEnded(roster, other) && isNews(roster, other))
        .findFirst()
        .map(other -> unavailable(roster, other, wait));
  }

  /** Throws the {@link #obstacle}, if there is one. */
  void checkHopeful(Roster roster, Collection<TaskId> awaited, String wait) {
    Optional<PacelineException> obstacle = obstacle(roster, awaited, wait);
    if (obstacle.isPresent()) {
      throw obstacle.get();
    }
  }

  /**
   * A process that had ended before this one joined is an earlier life of the job. Its task is
   * presumably restarting, so it is waited for like one that has not started.
   */
  private boolean isNews(Roster roster, TaskId other) {
    long latest = roster.record(other).getIncarnation();
    return beforeJoining.record(other).getIncarnation() != latest
        || beforeJoining.isPresent(other, latest);
  }

  private static boolean hasEnded(Roster roster, TaskId other) {
    return roster.state(other) == TaskState.LOST || roster.state(other) == TaskState.LEFT;
  }

  private synchronized void update(UnaryOperator<TaskRecord.Builder> change) {
    Roster roster = roster();
    byte[] changed = change.apply(roster.record(task).toBuilder()).build().toByteArray();
    if (!rendezvous.compareAndSet(Roster.recordKey(task), roster.recordRevision(task), changed)) {
      throw refusal();
    }
  }

  private static PacelineException aborted(TaskId reporter, PacelineException error) {
    return new AbortedException(
        reporter + " reported an error: " + error.getMessage(), reporter, error);
  }

  private static PacelineException unavailable(Roster roster, TaskId other, String wait) {
    String fate = roster.state(other) == TaskState.LEFT ? "has left" : "is lost";
    return new UnavailableException(
        "%s needs %s, which %s".formatted(wait, other, fate), other, null);
  }

  private PacelineException refusal() {
    return new AbortedException(
        "this process is no longer " + task + ": it was declared lost or replaced", task, null);
  }
}
