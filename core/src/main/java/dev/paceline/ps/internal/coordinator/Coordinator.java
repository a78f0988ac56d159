package dev.paceline.ps.internal.coordinator;

import dev.paceline.cluster.ClusterSpec;
import dev.paceline.cluster.TaskId;
import dev.paceline.ps.RemoteValue;
import dev.paceline.ps.internal.client.DirectAccess;
import dev.paceline.ps.internal.protocol.Closure;
import dev.paceline.ps.internal.wire.StepName;
import dev.paceline.remote.Session;
import dev.paceline.remote.internal.Shipments;
import dev.paceline.remote.internal.session.Client;
import dev.paceline.strategy.StepId;
import dev.paceline.transport.internal.Directory;
import dev.paceline.transport.internal.Peer;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Assembles a running coordinator from its parts, and owns their threads. */
public final class Coordinator implements AutoCloseable {
  private final Job job;
  private final Settings settings;
  private final Shipments shipments;
  private final Dispatcher dispatcher;
  private final Session session;
  private final Roster roster;
  private final Threads admissions = new Threads();
  private final Threads settler;
  private final Threads ticker;
  private final AtomicBoolean closed = new AtomicBoolean();

  public Coordinator(ClusterSpec cluster, Optional<TaskId> self, Settings settings) {
    this.settings = settings;
    Consumer<Peer> firstMeeting =
        task -> {
          ClusterSpec its = Directory.introduce(task, cluster);
          // A client from outside may well drive just a part of a cluster.
          self.ifPresent(
              own -> Directory.requireSame(own, cluster, task.incarnation().task(), its));
        };
    this.job = Job.takeOver(cluster, settings, firstMeeting);
    this.shipments = new Shipments(job.catalog()::bind);
    this.dispatcher = new Dispatcher(job, settings);
    job.onServerLoss(loss -> dispatcher.tell(scheduler -> scheduler.halt(loss)));
    this.session =
        Client.open(
            cluster,
            settings.credentials(),
            settings.heartbeatTimeout(),
            job.catalog()::bind,
            new DirectAccess.OnTask(job.info()));
    this.roster = new Roster(cluster, settings, dispatcher, this::stream, firstMeeting);
    roster.follow(session::update);
    roster.follow(shipments::publish);
    for (Peer server : job.peers()) {
      admissions.start("admissions-" + server.incarnation().task(), new Admissions(server, roster));
    }
    this.settler = new Threads().start("settler", new Settler(job, dispatcher, settings));
    this.ticker = new Threads().start("ticker", new Ticker(job, dispatcher, settings, roster));
  }

  public Roster roster() {
    return roster;
  }

  public Session session() {
    return session;
  }

  public Catalog catalog() {
    return job.catalog();
  }

  public <T extends @Nullable Object> RemoteValue<T> schedule(
      Object function, boolean isStep, @Nullable StepId id) {
    StepName name =
        id == null
            ? null
            : StepName.newBuilder().setSequence(id.sequence()).setIndex(id.index()).build();
    PendingValue<T> value = new PendingValue<>(shipments, this::cancel);
    dispatcher.submit(value.closure(shipments.pack(function), isStep, name));
    return value;
  }

  public void join() {
    dispatcher.join();
  }

  public boolean done() {
    return dispatcher.done();
  }

  public long appliedSteps(String sequence) {
    return dispatcher.ask(scheduler -> scheduler.appliedSteps(sequence));
  }

  public long addResource(Object supplier) {
    return shipments.addResource(supplier);
  }

  public void releaseResource(long id) {
    shipments.removeResource(id);
    dispatcher.streams().forEach(stream -> stream.release(id));
  }

  @Override
  public void close() {
    if (closed.getAndSet(true)) {
      return;
    }
    // An interrupted caller would close each link as it touched it, and no task would hear the end.
    boolean interrupted = Thread.interrupted();
    session.close();
    dispatcher.close(settings.cancelTimeout().plus(settings.heartbeatTimeout()));
    interrupted |= Thread.interrupted();
    admissions.stop();
    settler.stop();
    roster.close(job.end());
    ticker.stop();
    if (interrupted) {
      Thread.currentThread().interrupt();
    }
  }

  private WorkerStream stream(Peer worker) {
    return new WorkerStream(worker, job.info(), dispatcher, shipments);
  }

  private void cancel(Closure closure) {
    dispatcher.tell(scheduler -> scheduler.cancel(closure));
  }
}
