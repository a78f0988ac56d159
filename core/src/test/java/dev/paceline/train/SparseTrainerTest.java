package dev.paceline.train;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import dev.paceline.data.Batch;
import dev.paceline.data.Dataset;
import dev.paceline.error.NonFiniteException;
import dev.paceline.launch.LocalCluster;
import dev.paceline.optim.Optimizer;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.ps.Partitioner;
import dev.paceline.ps.internal.client.RemoteVariable;
import dev.paceline.tensor.Tensor;
import java.util.Map;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

/** A model with sparse gradients, trained on weights that are split over the servers. */
class SparseTrainerTest {
  private static LocalCluster cluster;
  private ParameterServerStrategy strategy;

  /** Each example has the slope of the loss along one row of a table. */
  private record Lookup() implements Model {
    @Override
    public Weights initialWeights(long seed) {
      return Weights.of(Map.of("table", Tensor.ones(4)));
    }

    @Override
    public Gradients gradients(Weights weights, Batch batch, StepContext step) {
      return Gradients.of(new LossSum(0, batch.size()))
          .withRows("table", batch.get("id"), batch.get("slope"));
    }

    @Override
    public Map<String, Tensor> predict(Weights weights, Batch batch) {
      return Map.of("row", weights.get("table").gather(batch.get("id")));
    }

    @Override
    public LossSum loss(Map<String, Tensor> outputs, Batch batch) {
      return new LossSum(0, batch.size());
    }
  }

  @BeforeAll
  static void startCluster() {
    cluster = LocalCluster.workers(1).parameterServers(2).start();
  }

  @AfterAll
  static void stopCluster() {
    cluster.close();
  }

  @BeforeEach
  void connect() {
    strategy =
        ParameterServerStrategy.builder(cluster.resolver())
            .partitioner(Partitioner.fixed(2))
            .connect();
  }

  @AfterEach
  void disconnect() {
    strategy.close();
  }

  @Test
  void theGradientReachesTheShardsSparse() {
    Trainer trainer =
        Trainer.of(new Lookup(), strategy).optimizer(Optimizer.sgd(0.5).weightDecay(1));

    trainer.fit(oneBatch(new int[] {3, 0, 3}, 3, 6, 9), 1);

    // A dense gradient would have decayed rows 1 and 2.
    assertThat(trainer.weights().get("table").toFloatArray()).containsExactly(-0.5f, 1, 1, -1.5f);
    var table = (RemoteVariable) strategy.variable("table", Tensor.ones(4));
    assertThat(table.split().parts()).isEqualTo(2);
    assertThat(table.read()).isEqualTo(trainer.weights().get("table"));
  }

  @Test
  void clippingSeesTheSumOfRepeatedRowsAcrossMicroBatches() {
    Trainer trainer =
        Trainer.of(new Lookup(), strategy)
            .optimizer(Optimizer.sgd(1))
            .microBatchSize(2)
            .clipByGlobalNorm(1);

    trainer.fit(oneBatch(new int[] {3, 0, 3}, 3, 9, 9), 1);

    assertThat(trainer.weights().get("table").toFloatArray())
        .containsExactly(new float[] {0.4f, 1, 1, 0.2f}, within(1e-6f));
  }

  @Test
  void aRowThatIsNotFiniteStopsTheStep() {
    Trainer trainer = Trainer.of(new Lookup(), strategy).optimizer(Optimizer.sgd(1));

    assertThatThrownBy(() -> trainer.fit(oneBatch(new int[] {0, 3}, 1, Float.NaN), 1))
        .isInstanceOf(NonFiniteException.class)
        .hasMessageContaining("table");
    assertThat(trainer.weights().get("table")).isEqualTo(Tensor.ones(4));
  }

  private static Dataset oneBatch(int[] ids, float... slopes) {
    return Dataset.of(Batch.of(Map.of("id", Tensor.of(ids), "slope", Tensor.of(slopes))))
        .batch(ids.length);
  }
}
