package dev.paceline.collective.internal;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import dev.paceline.cluster.TaskId;
import dev.paceline.error.CancelledException;
import dev.paceline.error.DeadlineExceededException;
import dev.paceline.error.InternalException;
import dev.paceline.error.PacelineException;
import java.lang.foreign.Arena;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentSkipListSet;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeoutException;

/** Runs one rank's {@link Pairing}s with all the others at once. */
final class Formation {
  /**
   * How long links stay open after a failure that is another rank's fault. The rest then find that
   * rank for themselves, and do not blame this one for hanging up.
   */
  private static final Duration LINGER = Duration.ofSeconds(1);

  private final Roster roster;
  private final Arena arena = Arena.ofShared();
  private final Duration timeout;
  private final List<Pairing> pairings = new ArrayList<>();
  private final List<Thread> threads = new ArrayList<>();
  private final Set<TaskId> missing = new ConcurrentSkipListSet<>();
  private final CompletableFuture<Void> outcome = new CompletableFuture<>();

  Formation(Mesh mesh, Roster roster) {
    this.roster = roster;
    this.timeout = mesh.options().joinTimeout();
    for (int rank = 0; rank < roster.size(); rank++) {
      if (rank != roster.rank()) {
        pairings.add(new Pairing(mesh, roster, rank, arena));
        missing.add(roster.task(rank));
      }
    }
  }

  /** Holds the shared memory. After a successful {@link #run}, the caller must close it. */
  Arena arena() {
    return arena;
  }

  void abort(PacelineException cause) {
    outcome.completeExceptionally(cause);
  }

  /** Returns the connected pairs, which the caller must close. */
  List<Pairing> run() {
    if (pairings.isEmpty()) {
      outcome.complete(null);
    }
    for (Pairing pairing : pairings) {
      threads.add(Thread.ofVirtual().name("paceline-pairing").start(() -> pair(pairing)));
    }
    PacelineException failure;
    try {
      outcome.get(timeout.toNanos(), NANOSECONDS);
      return pairings;
    } catch (ExecutionException e) {
      failure =
          e.getCause() instanceof PacelineException cause
              ? cause
              : new InternalException("cannot connect group " + roster.group(), e);
    } catch (TimeoutException _) {
      List<TaskId> late = List.copyOf(missing);
      String message =
          "waited %d ms for %s to connect".formatted(timeout.toMillis(), Member.names(late));
      failure =
          new DeadlineExceededException(message, late.isEmpty() ? null : late.getFirst(), null);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      failure = new CancelledException("interrupted while connecting a group", e);
    }
    Duration linger = failure.task().isPresent() ? LINGER : Duration.ZERO;
    Thread.ofVirtual().name("paceline-pairing").start(() -> release(linger));
    throw failure;
  }

  private void pair(Pairing pairing) {
    try {
      pairing.run();
      missing.remove(roster.task(pairing.peerRank()));
      if (missing.isEmpty()) {
        outcome.complete(null);
      }
    } catch (InterruptedException | RuntimeException | OutOfMemoryError e) {
      outcome.completeExceptionally(e);
    }
  }

  private void release(Duration linger) {
    try {
      Thread.sleep(linger);
      threads.forEach(Thread::interrupt);
      for (Thread thread : threads) {
        thread.join();
      }
    } catch (InterruptedException _) {
      Thread.currentThread().interrupt();
    }
    pairings.forEach(Pairing::close);
    arena.close();
  }
}
