package dev.paceline.ps;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import dev.paceline.cluster.TaskId;
import dev.paceline.data.Batch;
import dev.paceline.data.Dataset;
import dev.paceline.launch.LocalCluster;
import dev.paceline.strategy.DatasetFunction;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** A real worker process, killed while it builds a dataset and while it builds an iterator. */
@Tag("long")
class DatasetsOnDyingWorkersTest {
  private static final TaskId WORKER = TaskId.worker(0);
  private static final List<String> FATAL_PLACES = List.of("dataset", "iterator", "dataset");

  @Test
  void trainingGoesOnAndAReturningWorkerRebuildsItsInputs(@TempDir Path folder) throws Exception {
    try (var cluster = LocalCluster.workers(1).parameterServers(1).startProcesses();
        var strategy = ParameterServerStrategy.connect(cluster.resolver())) {
      ClusterCoordinator coordinator = strategy.coordinator();
      Variable examples = strategy.variable("examples", Tensor.scalar(0L));
      var first = coordinator.perWorkerDataset(Dataset.range(9)).iterator();
      assertThat(coordinator.schedule(() -> first.get().next()).fetch()).isNotNull();

      for (int round = 0; round < FATAL_PLACES.size(); round++) {
        Path trap = Files.createFile(folder.resolve(FATAL_PLACES.get(round)));
        var batches = coordinator.perWorkerDataset(trapped(folder)).iterator();
        for (int i = 0; i < 10; i++) {
          coordinator.scheduleStep(() -> examples.assignAdd(batches.get().next().size()));
        }
        await().atMost(Duration.ofMinutes(1)).until(() -> !Files.exists(trap));
        assertThat(coordinator.done()).isFalse();
        cluster.restart(WORKER);
        coordinator.join();
      }

      assertThat(examples.read().longValue()).isEqualTo(FATAL_PLACES.size() * 10L * 4);
      assertThat(
              coordinator.schedule(() -> first.get().next().get(Dataset.VALUE).longValue()).fetch())
          .as("an old iterator starts again")
          .isZero();
    }
  }

  private static DatasetFunction trapped(Path folder) {
    return _ -> {
      hangIfTrapped(folder.resolve("dataset"));
      return Dataset.generate(
              () -> {
                hangIfTrapped(folder.resolve("iterator"));
                return Stream.generate(() -> Batch.of("x", Tensor.zeros(1)));
              })
          .batch(4);
    };
  }

  private static void hangIfTrapped(Path trap) {
    if (trap.toFile().delete()) {
      new CompletableFuture<Void>().join();
    }
  }
}
