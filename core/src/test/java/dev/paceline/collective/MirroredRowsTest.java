package dev.paceline.collective;

import static org.assertj.core.api.Assertions.assertThat;

import dev.paceline.optim.Optimizer;
import dev.paceline.strategy.Aggregation;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.SparseRows;
import dev.paceline.tensor.Tensor;
import dev.paceline.testing.MirroredThreads;
import java.util.List;
import org.junit.jupiter.api.Test;

/** Sparse updates between mirrored workers, over real links. */
class MirroredRowsTest {
  @Test
  void workersExchangeTheRowsThatTheyTouch() {
    List<Tensor> copies =
        MirroredThreads.run(
            3,
            strategy -> {
              Variable table = strategy.variable("table", Tensor.zeros(4), Aggregation.SUM);
              strategy.forEachReplica(
                  replica -> {
                    table.assignAdd(new SparseRows(Tensor.range(0), Tensor.ones(0)));
                    table.applyGradient(
                        Optimizer.sgd(1),
                        new SparseRows(Tensor.range(replica.id()), Tensor.ones(replica.id())));
                  });
              return table.gather(Tensor.of(new int[] {2, 1, 0, 1}));
            });

    assertThat(copies).hasSize(3).containsOnly(Tensor.of(new float[] {0, -1, -2, -1}));
  }
}
