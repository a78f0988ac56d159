package dev.paceline.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.nn.Block;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.loss.Loss;
import dev.paceline.collective.MultiWorkerMirroredStrategy;
import dev.paceline.data.Batch;
import dev.paceline.data.Dataset;
import dev.paceline.data.IdLists;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.launch.LocalCluster;
import dev.paceline.optim.Optimizer;
import dev.paceline.optim.ParameterGroups;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.strategy.Pooling;
import dev.paceline.strategy.TableSpec;
import dev.paceline.tensor.Tensor;
import dev.paceline.train.Embedding;
import dev.paceline.train.Predictor;
import dev.paceline.train.Trainer;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class DjlEmbeddingTest {
  private static final TableSpec ZEROS = TableSpec.ofWidth(2).initialRange(0);
  private static final DjlModel MODEL =
      DjlModel.of(DjlEmbeddingTest::network, Loss::l2Loss)
          .embed(
              Embedding.of("users", "user", ZEROS),
              Embedding.of("tags", "tagIds", ZEROS).pooled(Pooling.SUM));

  private static final Batch TWO =
      Batch.of("user", Tensor.of(new long[] {-3, 8}))
          .with("tagIds", IdLists.of(List.of(new long[] {1, 1}, new long[] {1, 2})))
          .with("y", Tensor.of(new float[] {2, 6}, 2, 1));

  @Test
  void theNetworksGradientReachesEachRow() {
    try (var strategy = MultiWorkerMirroredStrategy.local()) {
      Trainer trainer =
          Trainer.of(MODEL, strategy)
              .optimizer(ParameterGroups.of(Optimizer.sgd(1)).freeze("*Linear*"));
      trainer.fit(Dataset.of(TWO).batch(2), 1);

      // Outputs start at 0, so each example pulls its rows by half its label times the weights.
      Tensor weights = trainer.weights().get("02Linear_weight").reshape(2, 2);
      Tensor users = Tensor.of(new float[] {1, 3}, 2, 1).mul(weights.slice(0, 1));
      Tensor tags = Tensor.of(new float[] {5, 3}, 2, 1).mul(weights.slice(1, 2));
      assertThat(weights.toFloatArray()).doesNotContain(0);
      assertThat(trainer.weights().get("users").toFloatArray())
          .containsExactly(users.toFloatArray(), within(1e-5f));
      assertThat(trainer.weights().get("tags").toFloatArray())
          .containsExactly(tags.toFloatArray(), within(1e-5f));
    }
  }

  @Test
  void tablesAndNetworkTrainOnServersAndPredictFromTheExport(@TempDir Path folder) {
    Path file = folder.resolve("model.safetensors");
    Batch test = examples(200, 2);
    double loss;
    try (var cluster = LocalCluster.workers(2).parameterServers(2).start();
        var strategy = ParameterServerStrategy.connect(cluster.resolver())) {
      Trainer trainer = Trainer.of(MODEL, strategy).optimizer(Optimizer.adam(0.02));
      double before = trainer.evaluate(Dataset.of(test).batch(50)).loss();
      trainer.fit(Dataset.of(examples(1024, 1)).batch(64), 10);
      loss = trainer.evaluate(Dataset.of(test).batch(50)).loss();
      trainer.export(file);

      assertThat(loss).isLessThan(before / 20);
    }
    try (Predictor predictor = Predictor.load(MODEL, file)) {
      assertThat(MODEL.loss(predictor.predict(test), test).mean()).isCloseTo(loss, within(1e-5));
    }
  }

  @Test
  void aTrainedTableMustBeAnInput() {
    try (var strategy = MultiWorkerMirroredStrategy.local()) {
      Trainer trainer = Trainer.of(MODEL.inputs("users"), strategy).optimizer(Optimizer.sgd(1));

      assertThatThrownBy(() -> trainer.fit(Dataset.of(TWO).batch(2), 1))
          .isInstanceOf(InvalidArgumentException.class)
          .hasMessageContaining("'tags' is to be trained");
    }
  }

  private static Block network() {
    return new SequentialBlock()
        .add(inputs -> new NDList(NDArrays.concat(inputs, 1)))
        .add(Linear.builder().setUnits(1).build());
  }

  /** The label is the parity of the user less that of the tag. */
  private static Batch examples(int count, long seed) {
    Random random = new Random(seed);
    long[] users = random.longs(count, 0, 20).toArray();
    long[] tags = random.longs(count, 0, 10).toArray();
    float[] labels = new float[count];
    for (int i = 0; i < count; i++) {
      labels[i] = (float) (users[i] % 2 - tags[i] % 2);
    }
    return Batch.of("user", Tensor.of(users))
        .with("tagIds", IdLists.of(Arrays.stream(tags).mapToObj(tag -> new long[] {tag}).toList()))
        .with("y", Tensor.of(labels, count, 1));
  }
}
