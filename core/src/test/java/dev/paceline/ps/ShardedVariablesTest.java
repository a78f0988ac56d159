package dev.paceline.ps;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.error.FunctionFailedException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.launch.LocalCluster;
import dev.paceline.optim.Optimizer;
import dev.paceline.ps.internal.client.RemoteVariable;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Tensor;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** A variable that is split over the servers behaves as one. */
class ShardedVariablesTest {
  private static final Tensor TABLE = Tensor.range(26).cast(DType.FLOAT32).reshape(13, 2);

  private static LocalCluster cluster;

  private ParameterServerStrategy strategy;
  private Variable table;

  @BeforeAll
  static void startCluster() {
    cluster = LocalCluster.workers(2).parameterServers(3).start();
  }

  @AfterAll
  static void stopCluster() {
    cluster.close();
  }

  @BeforeEach
  void connect() {
    strategy =
        ParameterServerStrategy.builder(cluster.resolver())
            .partitioner(Partitioner.fixed(5))
            .connect();
    table = strategy.variable("table", TABLE);
  }

  @AfterEach
  void close() {
    strategy.close();
  }

  @Test
  void eachShardGoesToTheServerWithTheFewestBytes() {
    Variable next = strategy.variable("next", () -> Tensor.zeros(2), Partitioner.fixed(1));

    assertThat(servers(table)).containsExactly(0, 1, 2, 0, 1);
    assertThat(servers(next)).containsExactly(2);
  }

  @Test
  void aRowIsNeverSplit() {
    assertThat(servers(strategy.variable("scalar", Tensor.scalar(1L)))).hasSize(1);
    assertThat(servers(strategy.variable("short", Tensor.zeros(2, 100)))).hasSize(2);
    assertThat(strategy.variable("empty", Tensor.zeros(0, 3)).read()).isEqualTo(Tensor.zeros(0, 3));
  }

  @Test
  void tooManyShardsAreRefused() {
    assertThatThrownBy(
            () -> strategy.variable("dust", () -> Tensor.zeros(20_000), Partitioner.maxSize(1)))
        .isInstanceOf(InvalidArgumentException.class)
        .hasMessageContainingAll("dust", "20000");
  }

  @Test
  void itReadsAndUpdatesLikeAWholeOne() {
    Variable whole = strategy.variable("whole", () -> TABLE, Partitioner.fixed(1));
    assertThat(table.read()).isEqualTo(TABLE);

    for (Variable variable : List.of(table, whole)) {
      variable.assign(TABLE.mul(3));
      variable.assignSub(TABLE);
      variable.applyGradient(Optimizer.adam(0.1), TABLE);
      variable.applyGradient(Optimizer.adam(0.1), TABLE.sub(9));
    }

    List<Tensor> values = Variable.readAll(List.of(table, whole));
    assertThat(values.getFirst()).isEqualTo(values.getLast()).isNotEqualTo(TABLE);
  }

  @Test
  void aStepWritesAllShardsOrNone() {
    Variable shipped = table;
    for (int i = 0; i < 50; i++) {
      strategy.coordinator().scheduleStep(() -> shipped.assignAdd(1));
    }
    strategy.coordinator().join();
    strategy
        .coordinator()
        .scheduleStep(
            () -> {
              shipped.assignAdd(1);
              throw new IllegalStateException("after the write");
            });

    assertThatThrownBy(strategy.coordinator()::join).isInstanceOf(FunctionFailedException.class);
    assertThat(table.read()).isEqualTo(TABLE.add(50));
  }

  @Test
  void aCoordinatorThatTakesOverFindsTheShards() {
    table.assignAdd(1);

    try (var successor = ParameterServerStrategy.connect(cluster.resolver())) {
      Variable found = successor.variable("table", TABLE);
      Variable next = successor.variable("next", Tensor.zeros(2));

      assertThat(found.read()).isEqualTo(TABLE.add(1));
      assertThat(servers(found)).isEqualTo(servers(table));
      assertThat(servers(next)).containsExactly(2);
    }
  }

  private static List<Integer> servers(Variable variable) {
    RemoteVariable remote = (RemoteVariable) variable;
    return IntStream.range(0, remote.split().parts()).mapToObj(remote::server).toList();
  }
}
