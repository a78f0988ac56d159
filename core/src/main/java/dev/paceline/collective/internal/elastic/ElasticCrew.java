package dev.paceline.collective.internal.elastic;

import dev.paceline.cluster.TaskId;
import dev.paceline.collective.internal.Communicator;
import dev.paceline.collective.internal.Mesh;
import dev.paceline.error.AbortedException;
import dev.paceline.error.PacelineException;
import dev.paceline.error.UnavailableException;
import dev.paceline.internal.Daemons;
import dev.paceline.internal.Interrupts;
import dev.paceline.rendezvous.Rendezvous;
import dev.paceline.transport.internal.Durations;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Runs a {@link Membership} against the real rendezvous, links and clock. The caller's thread
 * carries out its actions. A second thread only watches, which keeps the rendezvous off the path of
 * a healthy step.
 */
final class ElasticCrew implements Crew {
  private static final Logger LOG = LoggerFactory.getLogger(ElasticCrew.class);
  private static final long TICK_MILLIS = 100;
  private static final long FIRST_REPORT_MILLIS = 5_000;
  private static final Duration WATCH = Duration.ofSeconds(5);

  /** How many heartbeat time-outs a change of membership waits for a lost rendezvous. */
  private static final int RENDEZVOUS_TIMEOUTS = 3;

  private final Mesh mesh;
  private final Noticeboard board;
  private final Duration rendezvousWait;
  private final Thread watcher;
  private List<Outcome> published = List.of();
  private volatile boolean wantsRegroup;
  private volatile boolean closed;

  // Guarded by this.
  private final Membership membership;
  private @Nullable CompletableFuture<PacelineException> connecting;
  private @Nullable PacelineException outage;

  /** Takes over the mesh. */
  ElasticCrew(Rendezvous rendezvous, String job, Mesh mesh, Rules rules) {
    this.mesh = mesh;
    rendezvousWait = rules.heartbeat().multipliedBy(RENDEZVOUS_TIMEOUTS);
    View first;
    try {
      board = Noticeboard.current(rendezvous, job, mesh.self(), rules.heartbeat());
      first = board.read();
    } catch (RuntimeException e) {
      mesh.close();
      throw e;
    }
    membership = new Membership(mesh.self(), rules, first);
    watcher = Daemons.start("membership", () -> watch(first));
  }

  @Override
  public Admission await(int run, Runnable whileWaiting) {
    Vigil vigil = new Vigil(whileWaiting);
    while (true) {
      Membership.Action action = vigil.nextAction(run);
      try {
        switch (action) {
          case Membership.Announce(Ballot ballot) -> board.announce(ballot);
          case Membership.Propose(Generation next, long revision) -> board.propose(next, revision);
          case Membership.Connect(Generation generation, int rank) -> {
            Communicator links = connect(generation, rank);
            if (links != null) {
              return new Seated(links, generation);
            }
            continue;
          }
          case Membership.Finished(int runs) -> {
            published = published.size() >= runs ? published : board.published();
            return new Missed(published);
          }
          case Membership.Wait _, Membership.Fail _ -> throw new AssertionError(action);
        }
        observe(board.read());
      } catch (UnavailableException e) {
        vigil.retryAfter(e);
      }
    }
  }

  @Override
  public synchronized boolean isOrphaned() {
    return membership.isOrphaned();
  }

  @Override
  public boolean endJob() {
    Optional<Membership.Propose> end;
    synchronized (this) {
      end = membership.end();
    }
    if (end.isPresent() && !board.read().latest().isEnd()) {
      board.propose(end.get().generation(), end.get().revision());
    }
    View view = board.read();
    observe(view);
    return view.latest().isEnd();
  }

  @Override
  public synchronized void connected(long rounds) {
    connecting = null;
    membership.connected(rounds);
    wantsRegroup = membership.wantsRegroup();
  }

  @Override
  public synchronized void applied() {
    membership.applied();
  }

  @Override
  public synchronized void leave(@Nullable TaskId blamed) {
    connecting = null;
    membership.leave(blamed);
  }

  @Override
  public boolean wantsRegroup() {
    return wantsRegroup;
  }

  @Override
  public synchronized boolean holdsState() {
    return membership.holdsState();
  }

  @Override
  public synchronized boolean isChief() {
    return membership.isChief();
  }

  @Override
  public void close(List<Outcome> outcomes) {
    closed = true;
    watcher.interrupt();
    try {
      // Before the lease ends: whoever sees this worker gone also sees what it finished.
      if (!outcomes.isEmpty() && isReachable()) {
        board.publish(outcomes);
      }
    } catch (PacelineException e) {
      LOG.warn(
          "Workers that start from now on will not learn the job's results: {}", e.getMessage());
    } finally {
      board.close();
      mesh.close();
    }
  }

  private @Nullable Communicator connect(Generation generation, int rank) {
    CompletableFuture<PacelineException> abort = new CompletableFuture<>();
    synchronized (this) {
      connecting = abort;
      abortIfPointless();
    }
    try {
      return mesh.connect("elastic-" + generation.number(), rank, generation.members(), abort);
    } catch (PacelineException e) {
      if (!Engine.isSurvivable(e)) {
        throw e;
      }
      LOG.info("{} could not connect {}: {}", mesh.self().task(), generation, e.getMessage());
      leave(Engine.blamed(e));
      return null;
    }
  }

  private void watch(View first) {
    long revision = first.revision();
    while (!closed) {
      try {
        View view = board.watch(revision, WATCH);
        revision = view.revision();
        observe(view);
      } catch (PacelineException e) {
        lost(e);
        try {
          Thread.sleep(5 * TICK_MILLIS);
        } catch (InterruptedException _) {
          return;
        }
      }
    }
  }

  private synchronized void observe(View view) {
    outage = null;
    membership.observe(view);
    wantsRegroup = membership.wantsRegroup();
    abortIfPointless();
    notifyAll();
  }

  private synchronized void abortIfPointless() {
    CompletableFuture<PacelineException> abort = connecting;
    if (abort != null) {
      membership.trouble().ifPresent(why -> abort.complete(new AbortedException(why)));
    }
  }

  private synchronized void lost(PacelineException cause) {
    if (closed) {
      return;
    }
    if (outage == null) {
      LOG.warn("No worker can join or leave for now: {}", cause.getMessage());
    }
    outage = cause;
  }

  private synchronized boolean isReachable() {
    return outage == null;
  }

  /** One wait for a generation. */
  private final class Vigil {
    private final long startNanos = System.nanoTime();
    private long reportAtMillis = FIRST_REPORT_MILLIS;
    private long reachedAtMillis;
    private final Runnable whileWaiting;

    Vigil(Runnable whileWaiting) {
      this.whileWaiting = whileWaiting;
    }

    /** Returns the next action that is neither a wait nor a failure. */
    Membership.Action nextAction(int run) {
      synchronized (ElasticCrew.this) {
        while (true) {
          checkRendezvous();
          long now = TimeUnit.NANOSECONDS.toMillis(System.nanoTime());
          switch (membership.next(now, run)) {
            case Membership.Wait(String reason) -> pause(reason);
            case Membership.Fail(PacelineException error) -> {
              // What looks like a lack of workers may be a lack of news.
              if (outage == null) {
                throw error;
              }
              pause("the rendezvous");
            }
            case Membership.Action action -> {
              return action;
            }
          }
        }
      }
    }

    void retryAfter(UnavailableException cause) {
      synchronized (ElasticCrew.this) {
        lost(cause);
        pause("the rendezvous");
      }
    }

    private void checkRendezvous() {
      if (outage == null) {
        reachedAtMillis = waitedMillis();
      } else if (waitedMillis() - reachedAtMillis > rendezvousWait.toMillis()) {
        throw new UnavailableException(
            "the workers must regroup, but after %s %s; start this worker again, to resume from a checkpoint if there is one"
                .formatted(Durations.text(rendezvousWait), outage.getMessage()),
            outage.task().orElse(null),
            outage);
      }
    }

    @SuppressWarnings("WaitNotInLoop") // Every caller decides afresh.
    private void pause(String reason) {
      whileWaiting.run();
      if (waitedMillis() >= reportAtMillis) {
        reportAtMillis *= 2;
        LOG.warn("{} has waited {} s for {}", mesh.self().task(), waitedMillis() / 1000, reason);
      }
      try {
        ElasticCrew.this.wait(TICK_MILLIS);
      } catch (InterruptedException e) {
        throw Interrupts.cancelled("interrupted while waiting for " + reason, e);
      }
    }

    private long waitedMillis() {
      return TimeUnit.NANOSECONDS.toMillis(System.nanoTime() - startNanos);
    }
  }
}
