package dev.paceline.ps.internal.coordinator;

import dev.paceline.cluster.Address;
import dev.paceline.cluster.ClusterSpec;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.remote.Session;
import dev.paceline.transport.internal.Peer;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentSkipListMap;
import java.util.function.Function;

/** A job's workers, as they are added and removed. Changes take turns, and reading never waits. */
public final class Roster {
  private final Settings settings;
  private final Dispatcher dispatcher;
  private final Function<Peer, WorkerStream> sessions;
  private final Session directCalls;
  private final Map<TaskId, WorkerConnector> workers = new ConcurrentSkipListMap<>();
  private final Threads threads = new Threads();
  private volatile ClusterSpec cluster;
  private boolean closed;

  Roster(
      ClusterSpec cluster,
      Settings settings,
      Dispatcher dispatcher,
      Function<Peer, WorkerStream> sessions,
      Session directCalls) {
    this.cluster = cluster;
    this.settings = settings;
    this.dispatcher = dispatcher;
    this.sessions = sessions;
    this.directCalls = directCalls;
    cluster.tasks(TaskId.WORKER).forEach(task -> connect(task, settings.startDelay(task.index())));
  }

  public ClusterSpec cluster() {
    return cluster;
  }

  List<WorkerConnector> workers() {
    return List.copyOf(workers.values());
  }

  public synchronized void add(TaskId task, Address address) {
    requireOpen();
    if (!task.job().equals(TaskId.WORKER)) {
      throw new InvalidArgumentException("only a worker can be added to a job, not " + task);
    }
    ClusterSpec larger = cluster.with(task, address);
    if (larger.equals(cluster)) {
      return;
    }
    if (cluster.contains(task)) {
      remove(task);
    }
    cluster = larger;
    directCalls.update(cluster);
    connect(task, Duration.ZERO);
  }

  public synchronized void remove(TaskId task) {
    requireOpen();
    WorkerConnector worker = workers.remove(task);
    if (worker == null) {
      throw new InvalidArgumentException(task + " is not among the workers: " + workers.keySet());
    }
    worker.endJob(settings.cancelTimeout());
    cluster = cluster.without(task);
    directCalls.update(cluster);
  }

  /** Drops all connections, after telling the workers if the job is over for them too. */
  void close(boolean jobEnded) {
    synchronized (this) {
      closed = true;
    }
    if (jobEnded) {
      workers.values().forEach(worker -> worker.endJob(Duration.ZERO));
      threads.await();
    }
    threads.stop();
  }

  private void connect(TaskId task, Duration delay) {
    WorkerConnector worker =
        new WorkerConnector(task, cluster.address(task), settings, dispatcher, sessions);
    workers.put(task, worker);
    threads.start("connector-" + task, () -> worker.run(delay));
  }

  private void requireOpen() {
    if (closed) {
      throw new FailedPreconditionException("the coordinator is closed");
    }
  }
}
