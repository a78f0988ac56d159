package dev.paceline.preemption;

import static org.assertj.core.api.Assertions.assertThat;

import dev.paceline.Paceline;
import dev.paceline.checkpoint.Checkpoint;
import dev.paceline.checkpoint.CheckpointManager;
import dev.paceline.cluster.TaskId;
import dev.paceline.collective.MultiWorkerMirroredStrategy;
import dev.paceline.launch.MultiProcessRunner;
import dev.paceline.launch.SharedState;
import dev.paceline.launch.TaskContext;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.strategy.Strategy;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import java.net.URI;
import java.nio.file.Path;
import java.time.Duration;
import org.awaitility.Awaitility;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** Real processes, signals and exits. */
class SigtermTest {
  private static final Duration LONG = Duration.ofMinutes(2);
  private static final int STEPS_AFTER_RESTART = 5;

  @TempDir Path folder;

  @Test
  void sigtermTwiceToOneWorkerSavesOnceAndAllResumeFromThere() {
    preempt(MultiProcessRunner.builder().workers(2), TaskId.worker(1), TaskId.worker(0));
  }

  @Test
  @Tag("long")
  void sigtermToAParameterServerReachesTheCoordinator() {
    var cluster = MultiProcessRunner.builder().chief().workers(1).parameterServers(1);
    preempt(cluster, TaskId.ps(0), TaskId.chief());
  }

  @Test
  void sigtermEndsTheProcessOnceAllHandlersAreClosedOrIfTheyLeaveItAlone() {
    URI run = folder.toUri();
    try (var runner = MultiProcessRunner.builder().workers(1).start(task -> idle(task, run))) {
      runner.shared().await("idle", LONG);

      runner.terminate(TaskId.worker(0));

      awaitExits(runner);
      assertThat(runner.output(TaskId.worker(0))).noneMatch(line -> line.contains("notice"));
    }
  }

  private void preempt(MultiProcessRunner.Builder cluster, TaskId noticed, TaskId chief) {
    URI run = folder.toUri();
    try (var runner = cluster.start(task -> count(task, run))) {
      SharedState shared = runner.shared();
      shared.await("training", LONG);

      runner.terminate(noticed);
      shared.await("saving", LONG);
      runner.terminate(noticed);
      shared.set("signalled twice");

      awaitExits(runner);
      assertThat(Checkpoint.list(folder)).hasSize(1);
      Checkpoint saved = Checkpoint.latest(folder).orElseThrow();
      assertThat(saved.tensor("count").longValue()).isEqualTo(saved.step()).isPositive();

      runner.cluster().tasks().forEach(runner::start);
      assertThat(runner.await(chief, LONG)).isEqualTo(saved.step() + STEPS_AFTER_RESTART);
    }
  }

  private static void awaitExits(MultiProcessRunner<?> runner) {
    for (TaskId task : runner.cluster().tasks()) {
      Awaitility.await().atMost(LONG).until(() -> runner.exitCode(task).isPresent());
      assertThat(runner.exitCode(task)).as("%s", runner.output(task)).hasValue(143);
    }
  }

  /** Counts without end in its first life, and a little further in its second. */
  private static long count(TaskContext task, URI run) {
    SharedState shared = task.shared();
    try (Strategy strategy = Paceline.strategy()) {
      Variable count = strategy.variable("count", Tensor.scalar(0L));
      try (var checkpoints = CheckpointManager.builder(run).open(strategy);
          var handler =
              PreemptionCheckpointHandler.builder(checkpoints)
                  .onSave(
                      step -> {
                        shared.set("saving");
                        shared.await("signalled twice", LONG);
                        checkpoints.save(step);
                      })
                  .open(strategy)) {
        long end = handler.step() == 0 ? Long.MAX_VALUE : handler.step() + STEPS_AFTER_RESTART;
        while (handler.step() < end) {
          handler.run(_ -> increment(strategy, count));
          shared.set("training");
        }
      }
      return count.read().longValue();
    }
  }

  private static void increment(Strategy strategy, Variable count) {
    if (strategy instanceof ParameterServerStrategy servers) {
      servers.coordinator().scheduleStep(() -> count.assignAdd(1)).fetch();
    } else {
      ((MultiWorkerMirroredStrategy) strategy).group().barrier();
      count.assignAdd(1);
    }
  }

  private static boolean idle(TaskContext task, URI run) {
    var handlers = PreemptionCheckpointHandler.builder(run);
    try (var strategy = MultiWorkerMirroredStrategy.local()) {
      var first = handlers.open(strategy);
      var second = handlers.open(strategy);
      first.close();
      second.close();
      try (var _ =
          handlers.config(TerminationConfig.defaults().withSigterm(false)).open(strategy)) {
        task.shared().set("idle");
        task.shared().await("its end", LONG);
        return true;
      }
    }
  }
}
