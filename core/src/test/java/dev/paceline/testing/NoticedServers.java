package dev.paceline.testing;

import dev.paceline.cluster.ClusterResolver;
import dev.paceline.cluster.ClusterSpec;
import dev.paceline.cluster.TaskId;
import dev.paceline.launch.internal.Ports;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.server.TaskServer;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** Two workers and a parameter server in the test's JVM, each with an {@link Alarm}. */
public final class NoticedServers implements AutoCloseable {
  private final Ports ports = new Ports();
  private final ClusterSpec cluster =
      ports.assign(List.of(TaskId.worker(0), TaskId.worker(1), TaskId.ps(0)));
  private final Map<TaskId, Alarm> alarms = new ConcurrentHashMap<>();
  private final Map<TaskId, TaskServer> servers = new ConcurrentHashMap<>();

  public NoticedServers() {
    cluster.tasks().forEach(this::restart);
  }

  public ParameterServerStrategy connect() {
    return ParameterServerStrategy.connect(ClusterResolver.of(cluster));
  }

  /** Starts a task afresh, with a new alarm. */
  public void restart(TaskId task) {
    servers.compute(
        task,
        (_, earlier) -> {
          if (earlier != null) {
            earlier.close();
          }
          alarms.put(task, new Alarm());
          return TaskServer.builder(task, cluster.address(task))
              .preemption(alarm(task).config())
              .start();
        });
  }

  public Alarm alarm(TaskId task) {
    return alarms.get(task);
  }

  public Collection<Alarm> alarms() {
    return alarms.values();
  }

  @Override
  public void close() {
    servers.values().forEach(TaskServer::close);
    ports.close();
  }
}
