package dev.paceline.ps;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.error.FailedPreconditionException;
import dev.paceline.launch.LocalCluster;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import java.util.List;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

class ReadCachingTest {
  private static LocalCluster cluster;
  private static ParameterServerStrategy strategy;

  @BeforeAll
  static void connect() {
    cluster = LocalCluster.workers(1).parameterServers(2).start();
    strategy = ParameterServerStrategy.builder(cluster.resolver()).replicasPerWorker(2).connect();
  }

  @AfterAll
  static void close() {
    strategy.close();
    cluster.close();
  }

  @Test
  void aVariableKeepsTheValueFirstReadAndTheNextScopeReadsAfresh() {
    Variable v = counter("kept");
    Variable other = counter("other");

    assertThat(Variable.cachingReads(() -> readAddRead(v))).containsExactly(0L, 0L);
    Variable.cachingReads(
        () -> {
          assertThat(readAddRead(v)).containsExactly(1L, 1L);
          other.assign(5);
          assertThat(Variable.readAll(List.of(v, other)))
              .containsExactly(Tensor.scalar(1L), Tensor.scalar(5L));
        });
    assertThat(readAddRead(v)).containsExactly(2L, 3L);
  }

  @Test
  void scopesDoNotNest() {
    assertThatThrownBy(() -> Variable.cachingReads(() -> Variable.cachingReads(() -> 1)))
        .isInstanceOf(FailedPreconditionException.class);
  }

  @Test
  void aScopeAroundScheduleOrInsideAClosureAppliesToThatClosureAlone() {
    Variable v = counter("scheduled");
    ClusterCoordinator coordinator = strategy.coordinator();

    List<RemoteValue<List<Long>>> values =
        List.of(
            Variable.cachingReads(() -> coordinator.schedule(() -> readAddRead(v))),
            coordinator.schedule(() -> Variable.cachingReads(() -> readAddRead(v))),
            coordinator.schedule(() -> readAddRead(v)));

    assertThat(coordinator.<List<Long>>fetch(values))
        .containsExactly(List.of(0L, 0L), List.of(1L, 1L), List.of(2L, 3L));
  }

  @Test
  void replicasShareTheScope() {
    Variable v = counter("replicated");
    ParameterServerStrategy captured = strategy;
    RemoteValue<Void> closure =
        Variable.cachingReads(
            () ->
                strategy
                    .coordinator()
                    .schedule(
                        () -> {
                          readAddRead(v);
                          assertThat(captured.localResults(captured.run(_ -> v.read())))
                              .containsExactly(Tensor.scalar(0L), Tensor.scalar(0L));
                        }));

    closure.fetch();
    assertThat(v.read().longValue()).isEqualTo(1);
  }

  private static List<Long> readAddRead(Variable v) {
    long before = v.read().longValue();
    v.assignAdd(1);
    return List.of(before, v.read().longValue());
  }

  private static Variable counter(String name) {
    return strategy.variable(name, Tensor.scalar(0L));
  }
}
