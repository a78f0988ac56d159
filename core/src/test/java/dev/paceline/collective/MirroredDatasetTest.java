package dev.paceline.collective;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.data.Batch;
import dev.paceline.data.Dataset;
import dev.paceline.data.Source;
import dev.paceline.error.AbortedException;
import dev.paceline.error.InputFailedException;
import dev.paceline.strategy.DatasetFunction;
import dev.paceline.strategy.DistributedDataset;
import dev.paceline.strategy.PerReplica;
import dev.paceline.strategy.Strategy;
import dev.paceline.tensor.Tensor;
import dev.paceline.testing.MirroredThreads;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Function;
import java.util.stream.LongStream;
import org.junit.jupiter.api.Test;

class MirroredDatasetTest {
  /** Numbers, which note the thread that reads each. */
  private record Numbers(long first, long records, Map<Long, Set<Thread>> readers)
      implements Source.Split {
    @Override
    public Source.Reader open() {
      return (from, to) -> {
        LongStream.range(first + from, first + to)
            .forEach(
                n ->
                    readers
                        .computeIfAbsent(n, _ -> ConcurrentHashMap.newKeySet())
                        .add(Thread.currentThread()));
        return Batch.of(Dataset.VALUE, Tensor.range(first + from, first + to));
      };
    }
  }

  private final Map<Long, Set<Thread>> readers = new ConcurrentHashMap<>();
  private final Dataset files =
      Dataset.of(() -> List.of(new Numbers(0, 7, readers), new Numbers(7, 2, readers)));

  /** What the replicas of this worker get, step by step. */
  private static String steps(Strategy strategy, DistributedDataset dataset) {
    List<String> steps = new ArrayList<>();
    for (PerReplica<Batch> input : dataset) {
      PerReplica<String> seen =
          strategy.run(_ -> Arrays.toString(input.get().get(Dataset.VALUE).toLongArray()));
      steps.add(String.join("", strategy.localResults(seen)));
    }
    return String.join(" ", steps);
  }

  private static List<String> onTwoByTwo(Function<Strategy, DistributedDataset> distribute) {
    return MirroredThreads.run(
        2, strategy -> steps(strategy, distribute.apply(strategy.replicasPerWorker(2))));
  }

  @Test
  void eachBatchIsSplitAmongAllReplicasAndEachWorkerReadsItsOwnShare() {
    assertThat(onTwoByTwo(strategy -> strategy.distribute(files.take(8).batch(6))))
        .containsExactly("[0][1, 2] [][6]", "[3][4, 5] [][7]");
    assertThat(readers).hasSize(8).allSatisfy((_, threads) -> assertThat(threads).hasSize(1));
  }

  @Test
  void aStreamIsSplitInTheSameWay() {
    assertThat(onTwoByTwo(strategy -> strategy.distribute(files.flatMap(Dataset::of).batch(8))))
        .containsExactly("[0, 1][2, 3] [][]", "[4, 5][6, 7] [][8]");
  }

  @Test
  void byFileAWorkerThatRunsOutGoesOnWithEmptyBatches() {
    assertThat(onTwoByTwo(strategy -> strategy.distributeByFile(files.batch(4))))
        .containsExactly("[0][1] [2][3] [][4] [5][6]", "[][7] [][8] [][] [][]");
    assertThat(readers).hasSize(9).allSatisfy((_, threads) -> assertThat(threads).hasSize(1));
  }

  @Test
  void fromAFunctionEachReplicaGetsAWholeBatch() {
    DatasetFunction function =
        input ->
            Dataset.range(1, 6)
                .shard(input.workerCount(), input.workerIndex())
                .batch(input.perReplicaBatchSize(4));

    assertThat(onTwoByTwo(strategy -> strategy.distributeFromFunction(function)))
        .containsExactly("[1][3] [5][]", "[2][4] [][]");
  }

  @Test
  void aWorkerWhoseInputFailsDoesNotLeaveTheOthersWaiting() {
    DatasetFunction function = input -> Dataset.range(3).filter(_ -> 1 / input.workerIndex() > 0);

    MirroredThreads.run(
        2,
        strategy ->
            assertThatThrownBy(() -> steps(strategy, strategy.distributeFromFunction(function)))
                .isInstanceOf(
                    strategy.isChief() ? ArithmeticException.class : AbortedException.class));
  }

  @Test
  void misuseIsRefused() {
    MirroredThreads.run(
        2,
        strategy -> {
          DatasetFunction creating =
              _ -> Dataset.range(strategy.variable("v", Tensor.scalar(1L)).read().longValue());
          assertThatThrownBy(strategy.distributeFromFunction(creating)::iterator)
              .isInstanceOf(InputFailedException.class)
              .hasMessageContaining("a dataset function cannot create a variable");
          assertThatThrownBy(strategy.distribute(files.shuffle().batch(2))::iterator)
              .hasMessageContaining("give shuffle a seed");
          assertThatThrownBy(strategy.distributeByFile(Dataset.range(9))::iterator)
              .hasMessageContaining("shard it by element");
          return assertThatThrownBy(() -> strategy.inputContext().perReplicaBatchSize(3))
              .hasMessageContaining("among 2 replicas");
        });
  }
}
