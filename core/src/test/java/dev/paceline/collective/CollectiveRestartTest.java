package dev.paceline.collective;

import static org.assertj.core.api.Assertions.assertThat;

import dev.paceline.cluster.TaskId;
import dev.paceline.error.UnavailableException;
import dev.paceline.launch.MultiProcessRunner;
import dev.paceline.launch.SharedState;
import dev.paceline.launch.TaskContext;
import dev.paceline.strategy.ReduceOp;
import dev.paceline.tensor.Tensor;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** A task is killed once in each of its first lives. No heartbeat is missed for an hour. */
class CollectiveRestartTest {
  private static final Duration LIMIT = Duration.ofMinutes(2);

  private enum Moment {
    /** The survivor makes its call only once the victim is back and trying to join. */
    BEFORE_A_CALL,
    DURING_ONE_ELEMENT,
    DURING_64_BY_64
  }

  @Test
  @Tag("long")
  void aWorkerDiesAtEachMomentAndTheJobStillFinishes() {
    killAndRecover(MultiProcessRunner.builder(), TaskId.worker(1), List.of(Moment.values()));
  }

  @Test
  void theChiefDiesWithTheRendezvousAndTheJobStillFinishes() {
    killAndRecover(
        MultiProcessRunner.builder().rendezvousInChief(),
        TaskId.worker(0),
        List.of(Moment.BEFORE_A_CALL));
  }

  private static void killAndRecover(
      MultiProcessRunner.Builder builder, TaskId victim, List<Moment> moments) {
    String name = victim.toString();
    try (var runner =
        builder
            .workers(2)
            .restartAutomatically(moments.size())
            .start(task -> work(task, name, moments))) {
      for (int life = 0; life < moments.size(); life++) {
        runner.shared().awaitCount("ready " + life, 2, LIMIT);
        runner.kill(victim);
        assertThat(runner.shared().map("blamed", String.class).await("life " + life, LIMIT))
            .isEqualTo(name);
      }

      assertThat(runner.join(LIMIT).values())
          .isEqualTo(Map.of(TaskId.worker(0), 2f, TaskId.worker(1), 2f));
      assertThat(runner.shared().count("starts of worker:" + (1 - victim.index()))).isEqualTo(2);
    }
  }

  /** The survivor joins again within its process, but for the last time, when it is restarted. */
  private static float work(TaskContext task, String victim, List<Moment> moments) {
    SharedState shared = task.shared();
    shared.increment("starts of " + task.id());
    var options = CollectiveOptions.defaults().withHeartbeatTimeout(Duration.ofHours(1));
    while (true) {
      int life = (int) shared.increment("joins of " + task.id()) - 1;
      try (var group = CollectiveGroup.join(task.resolver(), options)) {
        if (life == moments.size()) {
          return group.allReduce(ReduceOp.SUM, Tensor.scalar(1f)).floatValue();
        }
        shared.increment("ready " + life);
        if (moments.get(life) == Moment.BEFORE_A_CALL) {
          shared.awaitCount("joins of " + victim, life + 2, LIMIT);
        }
        Tensor values =
            moments.get(life) == Moment.DURING_64_BY_64 ? Tensor.ones(64, 64) : Tensor.ones(1);
        while (true) {
          values = group.allReduce(ReduceOp.MEAN, values);
        }
      } catch (UnavailableException e) {
        shared.map("blamed", String.class).put("life " + life, e.task().orElseThrow().toString());
        if (life == moments.size() - 1) {
          throw e;
        }
      }
    }
  }
}
