package dev.paceline.ps;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import dev.paceline.cluster.TaskId;
import dev.paceline.error.AbortedException;
import dev.paceline.error.CancelledException;
import dev.paceline.error.FunctionFailedException;
import dev.paceline.error.UnavailableException;
import dev.paceline.launch.LocalCluster;
import dev.paceline.ps.internal.worker.ClosureRun;
import dev.paceline.ps.internal.worker.CommitPoint;
import dev.paceline.remote.RemoteSupplier;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Faults that meet other faults, or the end of the job. */
class OverlappingFaultsTest {
  private static final TaskId W0 = TaskId.worker(0);

  private static final class Unspeakable extends RuntimeException {
    @Override
    public String getMessage() {
      throw new UnsupportedOperationException();
    }
  }

  @TempDir Path folder;
  private final LocalCluster cluster = LocalCluster.workers(2).parameterServers(1).start();
  private ParameterServerStrategy strategy;
  private ClusterCoordinator coordinator;

  @AfterEach
  void close() {
    try (cluster) {
      strategy.close();
    }
  }

  @Test
  void aWorkerRestartDuringAFailingClosureStillYieldsItsErrorAndTheCancellations() {
    // Killed any later, it could still be sent the closure, which would use up one of its tries.
    cluster.kill(TaskId.worker(1));
    connect();
    Signal started = Signal.in(folder, "started");
    Signal never = Signal.in(folder, "never");
    RemoteValue<Integer> failing =
        coordinator.schedule(
            () -> {
              if (started.raise()) {
                never.block();
              }
              throw new IllegalStateException("boom");
            });
    started.expect();
    RemoteValue<Void> queued = coordinator.schedule(never::block);

    cluster.restart(W0);
    cluster.restart(TaskId.worker(1));

    assertThatThrownBy(coordinator::join).hasRootCauseMessage("boom");
    assertThatThrownBy(failing::fetch).isInstanceOf(FunctionFailedException.class);
    assertThatThrownBy(queued::fetch).isInstanceOf(CancelledException.class);
    assertThat(coordinator.schedule(() -> 7).fetch()).isEqualTo(7);
  }

  @Test
  void aWorkerRestartDuringTheCancellationDoesNotMaskTheError() {
    connect();
    Signal never = Signal.in(folder, "never");
    Signal go = Signal.in(folder, "go");
    List<RemoteValue<Integer>> both =
        onBothWorkers(
            () -> {
              if (ClosureRun.current().worker().equals(W0)) {
                never.blockStubbornly();
              }
              go.block();
              throw new IllegalStateException("boom");
            });
    go.raise();
    await().atMost(Signal.PATIENCE).until(() -> both.stream().anyMatch(RemoteValue::isDone));
    RemoteValue<Integer> stubborn = both.get(both.getFirst().isDone() ? 1 : 0);

    cluster.restart(W0);

    assertThatThrownBy(coordinator::join).hasRootCauseMessage("boom");
    assertThatThrownBy(stubborn::fetch).isInstanceOf(CancelledException.class);
    assertThat(coordinator.schedule(() -> 7).fetch()).isEqualTo(7);
    never.raise();
  }

  @Test
  void aLostServerIsBlamedOnEveryWorker() {
    connect();
    Variable doomed = strategy.variable("doomed", Tensor.scalar(0L));
    List<RemoteValue<Integer>> both =
        onBothWorkers(
            () -> {
              while (true) {
                doomed.assignAdd(1);
              }
            });

    cluster.restart(TaskId.ps(0));

    for (RemoteValue<Integer> each : both) {
      assertThatThrownBy(each::fetch)
          .isInstanceOfSatisfying(
              UnavailableException.class, e -> assertThat(e.task()).contains(TaskId.ps(0)));
    }
  }

  @Test
  void aFailureThatTheWorkerCannotEvenReportDoesNotHangTheJob() {
    connect();
    coordinator.schedule(
        () -> {
          throw new Unspeakable();
        });

    assertThatThrownBy(coordinator::join)
        .isInstanceOf(AbortedException.class)
        .hasMessageContaining("UnsupportedOperationException");
    assertThat(coordinator.schedule(() -> 7).fetch()).isEqualTo(7);
  }

  @Test
  void aStepInMidCommitIsNotCalledCancelledWhenClosingCannotWaitForIt() {
    connect();
    Variable total = strategy.variable("total", Tensor.scalar(0L));
    Signal applied = Signal.in(folder, "applied");
    Signal go = Signal.in(folder, "go");
    RemoteValue<Void> step =
        coordinator.scheduleStep(
            () -> {
              total.assignAdd(1);
              ClosureRun.current()
                  .observeCommit(
                      point -> {
                        if (point == CommitPoint.ALL_APPLIED && applied.raise()) {
                          go.blockStubbornly();
                        }
                      });
            });
    applied.expect();

    Thread closing = Thread.ofPlatform().start(strategy::close);
    await().atMost(Signal.PATIENCE).until(() -> closing.getState() == Thread.State.TIMED_WAITING);
    closing.interrupt();

    assertThatThrownBy(step::fetch).isInstanceOf(AbortedException.class);
    go.raise();
    await().atMost(Signal.PATIENCE).until(() -> !closing.isAlive());
  }

  private void connect() {
    strategy =
        ParameterServerStrategy.builder(cluster.resolver())
            .cancelTimeout(Signal.PATIENCE)
            .maxTries(2)
            .connect();
    coordinator = strategy.coordinator();
  }

  /** Returns once each worker is running the function. */
  private List<RemoteValue<Integer>> onBothWorkers(RemoteSupplier<Integer> function) {
    return IntStream.range(0, 2)
        .mapToObj(
            index -> {
              Signal started = Signal.in(folder, "started" + index);
              RemoteValue<Integer> value =
                  coordinator.schedule(
                      () -> {
                        started.raise();
                        return function.get();
                      });
              started.expect();
              return value;
            })
        .toList();
  }
}
