package dev.paceline.ps.internal.coordinator;

import dev.paceline.cluster.ClusterResolver;
import dev.paceline.cluster.ClusterSpec;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.internal.Inside;
import dev.paceline.monitor.internal.JobMonitor;
import dev.paceline.rendezvous.Rendezvous;
import dev.paceline.rendezvous.internal.Candidacy;
import dev.paceline.rendezvous.internal.Discovery;
import dev.paceline.transport.Credentials;
import dev.paceline.transport.internal.Endpoint;
import dev.paceline.transport.internal.Incarnation;
import java.util.List;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * What the coordinating process holds for the length of a job.
 *
 * @param endpoint null if the cluster gives it no address, or another process has that
 * @param candidacy null where there can be no standby
 */
public record Chief(
    Coordinator coordinator,
    JobMonitor monitor,
    @Nullable Endpoint endpoint,
    @Nullable Candidacy candidacy) {
  /** Leads from a strategy to its chief. */
  public static final Inside<Chief> INSIDE = new Inside<>();

  private static final Logger LOG = LoggerFactory.getLogger(Chief.class);

  /** Takes the servers at once, whoever has them. */
  public static Chief connect(ClusterResolver resolver, Settings settings) {
    return connect(resolver, settings, null);
  }

  /** Waits until no other process is the chief. Returns nothing if one of them finishes the job. */
  public static Optional<Chief> connectOrStandBy(ClusterResolver resolver, Settings settings) {
    if (!Discovery.isNamed(resolver, System.getenv())) {
      return Optional.of(connect(resolver, settings));
    }
    Rendezvous rendezvous =
        Discovery.find(resolver, System.getenv(), settings.credentials(), settings.taskTimeout());
    Candidacy candidacy =
        new Candidacy(rendezvous, settings.heartbeatTimeout(), settings.taskTimeout());
    return Standby.await(
        candidacy, resolver.cluster(), settings, () -> connect(resolver, settings, candidacy));
  }

  /** Ends the job, unless it is unfinished and can fall to another process. */
  public void close(boolean isFinished) {
    try (endpoint;
        monitor) {
      if (candidacy == null) {
        coordinator.close();
      } else if (!coordinator.isClosed()) {
        Standby.retire(candidacy, coordinator, isFinished);
      }
    }
  }

  private static Chief connect(
      ClusterResolver resolver, Settings settings, @Nullable Candidacy candidacy) {
    ClusterSpec cluster = resolver.cluster();
    Endpoint endpoint = listen(resolver, settings.credentials(), candidacy != null);
    JobMonitor monitor = null;
    try {
      monitor =
          new JobMonitor(settings.recorder(), cluster, settings.credentials(), System.getenv());
      // One that does not listen reports through two servers, so that one may be down.
      (endpoint != null ? List.of(TaskId.chief()) : cluster.tasks(TaskId.PS))
          .stream().limit(2).map(cluster::address).forEach(monitor::reportThrough);
      Runnable confirm = candidacy == null ? () -> {} : candidacy::confirm;
      return new Chief(
          new Coordinator(cluster, resolver.task(), settings, confirm),
          monitor,
          endpoint,
          candidacy);
    } catch (RuntimeException e) {
      if (monitor != null) {
        monitor.close();
      }
      if (endpoint != null) {
        endpoint.close();
      }
      throw e;
    }
  }

  /** A chief holds its own address, which answers health checks and keeps a second chief out. */
  private static @Nullable Endpoint listen(
      ClusterResolver resolver, Credentials credentials, boolean hasStandbys) {
    TaskId self = TaskId.chief();
    if (!resolver.task().equals(Optional.of(self))) {
      return null;
    }
    ClusterSpec cluster = resolver.cluster();
    try {
      return Endpoint.start(
          Incarnation.start(self), cluster.address(self), cluster, credentials, List.of());
    } catch (FailedPreconditionException e) {
      if (!hasStandbys) {
        throw e;
      }
      LOG.info("Going on without the chief's address, which is another's: {}", e.getMessage());
      return null;
    }
  }
}
