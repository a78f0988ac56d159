package dev.paceline.ps.internal.server;

import dev.paceline.checkpoint.internal.Held;
import dev.paceline.checkpoint.internal.LoadPlan;
import dev.paceline.checkpoint.internal.Probe;
import dev.paceline.checkpoint.internal.Snapshot;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.AbortedException;
import dev.paceline.error.CancelledException;
import dev.paceline.error.InternalException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.PacelineException;
import dev.paceline.ps.internal.wire.CheckpointReply;
import dev.paceline.ps.internal.wire.CheckpointRequest;
import dev.paceline.ps.internal.wire.Load;
import java.net.URI;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.CancellationException;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Supplier;
import java.util.stream.Stream;

/**
 * One server's part in saving and restoring. Whatever can take long is a chore on a thread of its
 * own, which the coordinator asks after, so that no call stalls however large the state is.
 */
final class ShardCheckpoints {
  private static final Duration LONGEST_ANSWER = Duration.ofMillis(100);
  private static final CheckpointReply DONE = CheckpointReply.getDefaultInstance();

  private final TaskId self;
  private final Shard shard;
  private final Gate gate;
  private final Snapshot snapshot = new Snapshot();
  private final Map<Long, FutureTask<CheckpointReply>> chores = new ConcurrentHashMap<>();

  ShardCheckpoints(TaskId self, Shard shard, Gate gate) {
    this.self = self;
    this.shard = shard;
    this.gate = gate;
  }

  /** Does what needs the store's lock. The result gives the reply, and must run without it. */
  Supplier<CheckpointReply> begin(CheckpointRequest request) {
    long id = request.getId();
    switch (request.getKindCase()) {
      case HOLD_MILLIS -> {
        gate.hold(id, Duration.ofMillis(request.getHoldMillis()));
        CheckpointReply attempts = shard.attempts();
        return () -> attempts;
      }
      case RELEASE -> gate.release();
      case WHOLE -> shard.markWhole(request.getWhole());
      case FORGET_STEPS -> shard.forgetSteps();
      case AWAIT -> {
        return () -> await(id);
      }
      default -> {
        FutureTask<CheckpointReply> chore = new FutureTask<>(() -> run(request));
        chores.put(id, chore);
        Thread.ofPlatform().daemon().name("paceline-checkpoint").start(chore);
        return () -> await(id);
      }
    }
    return () -> DONE;
  }

  /** A former coordinator will not ask again, and its files would only be removed. */
  void abandon() {
    gate.release();
    chores.values().forEach(chore -> chore.cancel(true));
    chores.clear();
  }

  private CheckpointReply run(CheckpointRequest request) {
    CheckpointReply.Builder reply = CheckpointReply.newBuilder();
    switch (request.getKindCase()) {
      case PROBE -> {
        Probe probe =
            new Probe(URI.create(request.getProbe().getFolder()), request.getProbe().getName());
        if (!probe.isVisible()) {
          throw probe.notShared(self, "the coordinator");
        }
        Probe.write(probe.folder(), self.job() + "-" + self.index()).close();
      }
      case RESERVE -> snapshot.reservation(held()).run();
      case COPY ->
          gate.copy(
              request.getId(),
              () -> {
                request.getCopy().getAttemptsList().forEach(shard::apply);
                snapshot.take(held());
                reply.addAllSteps(shard.appliedSteps());
              });
      case WRITE ->
          reply.setContents(
              snapshot
                  .write(URI.create(request.getWrite()), self.job() + "-" + self.index())
                  .toJson());
      case LOAD -> load(request.getLoad());
      default -> throw new InvalidArgumentException("unknown request");
    }
    return reply.build();
  }

  private void load(Load load) {
    Map<String, String> storedNames = load.getStoredNamesMap();
    new LoadPlan(
            URI.create(load.getSource()),
            name -> Optional.ofNullable(storedNames.get(name)),
            load.getWithOptimizerState(),
            null)
        .loadInto(
            Stream.<Held>concat(
                    load.getPartsList().stream().map(shard.parts()::obtain).map(Part::slice),
                    load.getTablesList().stream().map(shard.tables()::obtain))
                .toList());
  }

  private List<Held> held() {
    return Stream.<Held>concat(
            shard.parts().all().stream().map(Part::slice), shard.tables().shards().stream())
        .toList();
  }

  private CheckpointReply await(long id) {
    FutureTask<CheckpointReply> chore = chores.get(id);
    try {
      if (chore == null) {
        throw new CancellationException();
      }
      CheckpointReply reply = chore.get(LONGEST_ANSWER.toNanos(), TimeUnit.NANOSECONDS);
      chores.remove(id);
      return reply;
    } catch (TimeoutException _) {
      return CheckpointReply.newBuilder().setRunning(true).build();
    } catch (CancellationException _) {
      throw new AbortedException(self + " has given up its part of the checkpoint");
    } catch (ExecutionException e) {
      chores.remove(id);
      throw e.getCause() instanceof PacelineException own
          ? own
          : new InternalException("a checkpoint failed on " + self + ": " + e.getCause(), e);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new CancelledException(self + " was interrupted", e);
    }
  }
}
