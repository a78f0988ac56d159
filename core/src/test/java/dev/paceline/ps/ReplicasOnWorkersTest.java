package dev.paceline.ps;

import static dev.paceline.strategy.ReduceOp.MEAN;
import static dev.paceline.strategy.ReduceOp.SUM;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import dev.paceline.error.CancelledException;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.FunctionFailedException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.launch.LocalCluster;
import dev.paceline.strategy.Aggregation;
import dev.paceline.strategy.PerReplica;
import dev.paceline.strategy.ReplicaContext;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.parallel.Isolated;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

@Isolated("It reads standard error")
class ReplicasOnWorkersTest {
  /** The workers are in this JVM, so their closures can reach it. */
  private static final AtomicInteger BLOCKED = new AtomicInteger();

  private static LocalCluster cluster;

  private record Both(Tensor plus, Tensor minus) {}

  @BeforeAll
  static void start() {
    cluster = LocalCluster.workers(2).parameterServers(2).start();
  }

  @AfterAll
  static void stop() {
    cluster.close();
  }

  private static ParameterServerStrategy connect(int replicas) {
    return ParameterServerStrategy.builder(cluster.resolver())
        .replicasPerWorker(replicas)
        .connect();
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 3})
  void aClosureRunsTheReplicasOfItsWorkerAndReducesTheirResults(int n) {
    try (var strategy = connect(n)) {
      Variable v = strategy.variable("v", Tensor.scalar(1f));
      Tensor x = Tensor.scalar(3f);

      var results =
          strategy
              .coordinator()
              .schedule(
                  () -> {
                    PerReplica<Both> both =
                        strategy.run(_ -> new Both(x.add(v.read()), x.sub(v.read())));
                    return List.of(
                        strategy.reduce(SUM, both.map(Both::plus)).intValue(),
                        strategy.reduce(SUM, both.map(Both::minus)).intValue(),
                        strategy.reduce(MEAN, both.map(Both::plus)).intValue(),
                        strategy.localResults(strategy.run(ReplicaContext::id)),
                        ReplicaContext.current().isPresent(),
                        strategy.run(_ -> ReplicaContext.current().isPresent()));
                  });

      assertThat(results.fetch())
          .isEqualTo(
              List.of(
                  4 * n,
                  2 * n,
                  4,
                  IntStream.range(0, n).boxed().toList(),
                  false,
                  PerReplica.of(Collections.nCopies(n, true))));
    }
  }

  @ParameterizedTest
  @ValueSource(ints = {1, 4})
  void updatesFollowTheAggregation(int n) {
    try (var strategy = connect(n)) {
      ClusterCoordinator coordinator = strategy.coordinator();
      Variable sum = strategy.variable("sum", Tensor.scalar(0L), Aggregation.SUM);
      Variable mean = strategy.variable("mean", Tensor.scalar(0f), Aggregation.MEAN);
      Variable first =
          strategy.variable("first", Tensor.scalar(0L), Aggregation.ONLY_FIRST_REPLICA);
      Variable sameButNone = strategy.variable("sum", Tensor.scalar(0L));

      coordinator.schedule(() -> strategy.forEachReplica(r -> sum.assign(r.id() + 1)));
      coordinator.scheduleStep(() -> strategy.forEachReplica(r -> mean.assign(r.id() + 1)));
      coordinator.schedule(() -> strategy.forEachReplica(_ -> first.assignAdd(3)));
      coordinator.scheduleStep(() -> strategy.forEachReplica(_ -> first.assignAdd(3)));
      coordinator.join();
      coordinator.schedule(() -> strategy.forEachReplica(_ -> sameButNone.assign(-1)));

      assertThatThrownBy(coordinator::join)
          .isInstanceOf(InvalidArgumentException.class)
          .hasMessageContaining("aggregation is NONE");
      assertThat(sum.read().longValue()).isEqualTo(n * (n + 1L) / 2);
      assertThat(mean.read().floatValue()).isEqualTo((n + 1) / 2f);
      assertThat(first.read().longValue()).isEqualTo(6);
    }
  }

  @Test
  void replicasShareTheStepSoOneThatThrowsUndoesAllUpdates() {
    try (var strategy = connect(3)) {
      Variable total = strategy.variable("total", Tensor.scalar(0L), Aggregation.SUM);

      strategy
          .coordinator()
          .scheduleStep(
              () ->
                  strategy.forEachReplica(
                      replica -> {
                        total.assignAdd(1);
                        if (replica.id() == 2) {
                          throw new IllegalStateException("read " + total.read().longValue());
                        }
                        total.assignAdd(1);
                      }));

      assertThatThrownBy(strategy.coordinator()::join)
          .isInstanceOf(FunctionFailedException.class)
          .hasMessageContaining("read 0");
      assertThat(total.read().longValue()).isZero();
    }
  }

  @Test
  void replicasShareAPerWorkerValueWhoseSupplierUpdatesAVariable() {
    try (var strategy = connect(3)) {
      Variable built = strategy.variable("built", Tensor.scalar(0L), Aggregation.SUM);
      PerWorker<Variable> value =
          strategy
              .coordinator()
              .perWorker(
                  () -> {
                    built.assignAdd(100);
                    return built;
                  });

      strategy
          .coordinator()
          .scheduleStep(() -> strategy.forEachReplica(_ -> value.get().assignAdd(1)));
      strategy.coordinator().join();

      assertThat(built.read().longValue()).isEqualTo(103);
    }
  }

  @Test
  void cancellingTheClosureEndsItsReplicas() {
    try (var strategy = connect(3)) {
      var running = strategy.coordinator().schedule(() -> strategy.forEachReplica(_ -> block()));
      await().until(() -> BLOCKED.get() == 3);

      running.cancel();

      assertThatThrownBy(running::fetch).isInstanceOf(CancelledException.class);
      await().until(() -> BLOCKED.get() == 0);
    }
  }

  private static void block() throws InterruptedException {
    BLOCKED.incrementAndGet();
    try {
      new CountDownLatch(1).await();
    } finally {
      BLOCKED.decrementAndGet();
    }
  }

  @Test
  void aCapturedStrategyCreatesNoVariables() {
    try (var strategy = connect(1)) {
      var late = strategy.coordinator().schedule(() -> strategy.variable("v", Tensor.ones(1)));

      assertThatThrownBy(late::fetch)
          .isInstanceOf(FailedPreconditionException.class)
          .hasMessageContaining("a scheduled closure cannot create a variable");
    }
  }

  @Test
  void runOutsideAClosureWorksAndWarnsOnce() {
    PrintStream original = System.err;
    var log = new ByteArrayOutputStream();
    try (var strategy = connect(2)) {
      Variable total = strategy.variable("total", Tensor.scalar(0L), Aggregation.SUM);
      System.setErr(new PrintStream(log, true, UTF_8));

      strategy
          .coordinator()
          .schedule(() -> strategy.forEachReplica(_ -> total.assignAdd(1)))
          .fetch();
      assertThat(log.toString(UTF_8)).doesNotContain("outside a scheduled closure");
      strategy.forEachReplica(_ -> total.assignAdd(1));
      strategy.forEachReplica(_ -> total.assignAdd(1));

      assertThat(total.read().longValue()).isEqualTo(6);
      assertThat(log.toString(UTF_8)).containsOnlyOnce("outside a scheduled closure");
    } finally {
      System.setErr(original);
    }
  }
}
