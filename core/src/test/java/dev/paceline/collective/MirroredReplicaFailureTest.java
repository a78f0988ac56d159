package dev.paceline.collective;

import static dev.paceline.strategy.ReduceOp.SUM;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.error.AbortedException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.strategy.ReplicaAction;
import dev.paceline.tensor.Tensor;
import dev.paceline.testing.MirroredThreads;
import java.util.List;
import org.junit.jupiter.api.Test;

class MirroredReplicaFailureTest {
  private static final Tensor ONE = Tensor.scalar(1L);

  @Test
  void aFailureOrAMismatchOnOneWorkerReachesAllAndLeavesTheGroupUsable() {
    ReplicaAction lastThrows =
        replica -> {
          if (replica.id() == 3) {
            throw new IllegalStateException("boom");
          }
          replica.allReduce(SUM, ONE);
        };
    ReplicaAction shapesDiffer =
        replica -> replica.allReduce(SUM, Tensor.ones(5 + replica.id() / 2));

    List<Long> sums =
        MirroredThreads.run(
            2,
            strategy -> {
              strategy.replicasPerWorker(2);
              assertThatThrownBy(() -> strategy.forEachReplica(lastThrows))
                  .isInstanceOf(
                      strategy.isChief() ? AbortedException.class : IllegalStateException.class)
                  .hasMessageContaining("boom");
              assertThatThrownBy(() -> strategy.forEachReplica(shapesDiffer))
                  .isInstanceOf(InvalidArgumentException.class)
                  .hasMessageContainingAll("[5]", "[6]");
              return strategy.reduce(SUM, strategy.run(_ -> ONE)).longValue();
            });

    assertThat(sums).containsExactly(4L, 4L);
  }
}
