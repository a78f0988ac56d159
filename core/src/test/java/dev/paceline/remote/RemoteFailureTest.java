package dev.paceline.remote;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import dev.paceline.cluster.ClusterResolver;
import dev.paceline.cluster.ClusterSpec;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.UnavailableException;
import dev.paceline.launch.LocalCluster;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import java.io.File;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

/** Direct calls in a strategy's session, with real processes where they die or freeze. */
class RemoteFailureTest {
  private static final TaskId PS = TaskId.ps(0);
  private static final TaskId FIRST = TaskId.worker(0);
  private static final TaskId SECOND = TaskId.worker(1);

  @ParameterizedTest
  @EnumSource
  void functionsUseTheStrategysVariablesUntilTheirServerDies(Mode mode) {
    try (Tasks tasks = new Tasks(2, 1);
        var strategy = ParameterServerStrategy.connect(tasks.resolver())) {
      Variable a = strategy.variable("a", Tensor.scalar(2));
      Variable b = strategy.variable("b", Tensor.scalar(3));
      Session session = strategy.session();
      RemoteSupplier<Integer> compute = () -> a.read().mul(b.read()).add(b.read()).intValue();
      for (String name :
          List.of("/job:worker/cpu:0", "/job:worker/cpu:1", "/job:worker/task:1", "/job:ps")) {
        Device chosen = session.device(name);
        assertThat(mode.run(session.device(FIRST), () -> mode.run(chosen, compute).fetch()).fetch())
            .isEqualTo(9);
      }
      session.device(SECOND).call(() -> a.assignAdd(1));
      assertThat(mode.run(session.device(SECOND), () -> a).fetch().read().intValue()).isEqualTo(3);

      tasks.kill(PS);
      tasks.revive(PS);

      for (TaskId worker : List.of(FIRST, SECOND)) {
        assertLost(PS, () -> mode.run(session.device(worker), compute).fetch());
      }
      session.device(FIRST).submit(compute);
      assertLost(PS, session::awaitPending);
    }
  }

  @Test
  void theSessionFollowsTheCoordinatorsWorkers() {
    try (Tasks tasks = new Tasks(1, 1);
        var strategy = ParameterServerStrategy.connect(tasks.resolver())) {
      Device added = strategy.session().device(SECOND);

      strategy.coordinator().addWorker(SECOND, tasks.spare(SECOND));
      Ref<Integer> value = added.call(() -> 1);
      assertThatThrownBy(() -> strategy.coordinator().schedule(() -> value.fetch()))
          .isInstanceOf(InvalidArgumentException.class);
      strategy.coordinator().removeWorker(SECOND);

      assertThatThrownBy(() -> added.submit(() -> 1)).hasMessageContaining("unknown device");
    }
  }

  @Test
  void aKilledOrFrozenWorkerFailsItsRefsAndHoldsUpNoWait() {
    try (LocalCluster cluster = LocalCluster.workers(2).classPath(withoutTests()).startProcesses();
        Session session =
            Session.builder().heartbeatTimeout(Duration.ofSeconds(4)).connect(cluster.resolver())) {
      Device first = session.device(FIRST);
      Device second = session.device(SECOND);
      Ref<Tensor> held = first.call(() -> second.call(() -> Tensor.ones(2))).fetch();
      Ref<Boolean> endless = second.submit(() -> new Gate().await());
      assertThat(first.call(x -> x, held).fetch()).isEqualTo(Tensor.ones(2));

      cluster.kill(SECOND);

      Ref<Integer> late = second.submit(() -> 1);
      session.awaitPending();
      assertLost(SECOND, held::fetch);
      assertLost(SECOND, endless::fetch);
      assertLost(SECOND, late::fetch);
      assertLost(SECOND, () -> first.call(x -> x, held));

      cluster.restart(SECOND);
      session.awaitAlive(SECOND, Duration.ofMinutes(1));
      Ref<Tensor> again = second.call(() -> Tensor.ones(2));
      assertThat(first.call(x -> x, again).fetch()).isEqualTo(Tensor.ones(2));

      cluster.freeze(SECOND);

      assertLost(SECOND, () -> first.call(x -> x, again));
    }
  }

  @Test
  void unnamedValuesGoWhenTheirClientDies() {
    try (Tasks tasks = new Tasks(1, 0);
        Session session = tasks.connect();
        LocalCluster host = LocalCluster.workers(1).startProcesses();
        Session outer = Session.connect(host.resolver())) {
      ClusterSpec cluster = tasks.cluster();
      // The other process becomes a client of this one's server, and keeps its refs.
      Ref<List<Ref<Tensor>>> refs =
          outer
              .device(FIRST)
              .call(
                  () -> {
                    Device device = Session.connect(ClusterResolver.of(cluster)).device(FIRST);
                    return List.of(
                        device.call(() -> Tensor.ones(2)),
                        device.shared("named", () -> Tensor.ones(1)));
                  });
      assertThat(session.device(FIRST).memory().values()).isEqualTo(2);

      host.kill(refs.device().task());

      await()
          .untilAsserted(
              () ->
                  assertThat(session.device(FIRST).memory().largest())
                      .containsExactly(new MemoryReport.Allocation("named", 4)));
    }
  }

  /** Servers on this class path have to fetch the functions' classes from the client. */
  private static List<Path> withoutTests() {
    List<Path> all =
        Stream.of(System.getProperty("java.class.path").split(File.pathSeparator))
            .map(Path::of)
            .toList();
    List<Path> kept =
        all.stream()
            .filter(entry -> !Files.exists(entry.resolve("dev/paceline/remote/Gate.class")))
            .toList();
    assertThat(kept).hasSizeLessThan(all.size());
    return kept;
  }

  private static void assertLost(TaskId task, Runnable use) {
    assertThatThrownBy(use::run)
        .isInstanceOfSatisfying(
            UnavailableException.class, error -> assertThat(error.task()).contains(task))
        .hasMessageContaining(task.toString());
  }
}
