package dev.paceline.ps.internal.coordinator;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import dev.paceline.cluster.Address;
import dev.paceline.cluster.ClusterSpec;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.PacelineException;
import dev.paceline.ps.internal.client.Wire;
import dev.paceline.ps.internal.wire.Request;
import dev.paceline.ps.internal.wire.ToWorker;
import dev.paceline.ps.internal.wire.WorkerGrpc;
import dev.paceline.transport.internal.Peer;
import dev.paceline.transport.internal.Streams;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executors;
import java.util.stream.Stream;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Tells the tasks that their job is over, in place of a chief that died while doing so. */
final class Dismissal {
  private static final Logger LOG = LoggerFactory.getLogger(Dismissal.class);

  private Dismissal() {}

  /** Tries each task once. Those that have heard already may have exited. */
  static void dismiss(ClusterSpec cluster, Settings settings) {
    try (var threads = Executors.newVirtualThreadPerTaskExecutor()) {
      Stream.of(TaskId.PS, TaskId.WORKER)
          .flatMap(job -> cluster.tasks(job).stream())
          .forEach(task -> threads.execute(() -> dismiss(task, cluster.address(task), settings)));
    }
  }

  private static void dismiss(TaskId task, Address address, Settings settings) {
    try (Peer peer = Peer.connect(task, address, settings.credentials())) {
      if (task.job().equals(TaskId.PS)) {
        dismissServer(peer, address, settings);
      } else {
        dismissWorker(peer, settings);
      }
    } catch (PacelineException e) {
      LOG.debug("{} did not hear that the job is over", task, e);
    }
  }

  private static void dismissServer(Peer peer, Address address, Settings settings) {
    try (Member server = Member.of(peer, address, settings, _ -> {})) {
      long epoch = server.description().getEpoch() + 1;
      Member.callAll(
          List.of(server), Request.newBuilder().setEpoch(epoch).setClaim(Muster.newClaimant()));
      Member.callAll(List.of(server), Request.newBuilder().setEpoch(epoch).setEnd(Wire.NOTHING));
    }
  }

  private static void dismissWorker(Peer worker, Settings settings) {
    CompletableFuture<Boolean> heard = new CompletableFuture<>();
    WorkerGrpc.newStub(worker.channel())
        .withDeadlineAfter(settings.heartbeatTimeout().toNanos(), NANOSECONDS)
        .serve(Streams.observer(_ -> {}, _ -> heard.complete(true)))
        .onNext(ToWorker.newBuilder().setEnd(Wire.NOTHING).build());
    heard.join();
  }
}
