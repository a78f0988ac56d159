package dev.paceline.ps;

import static dev.paceline.tensor.DType.FLOAT32;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.ps.internal.client.RowSplit;
import dev.paceline.tensor.Shape;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** How many shards each partitioner asks for, and which rows they get. */
class PartitionerTest {
  private static final int KIB = 1024;

  @Test
  void minSizeRoundsUpAndStopsAtItsCap() {
    Partitioner partitioner = Partitioner.minSize(256 * KIB, 4);

    assertThat(partitioner.shards(FLOAT32, Shape.of(256, 256))).isEqualTo(1);
    assertThat(partitioner.shards(FLOAT32, Shape.of(300, 256))).isEqualTo(2);
    assertThat(partitioner.shards(FLOAT32, Shape.of(9000, 256))).isEqualTo(4);
  }

  @Test
  void maxSizeFitsWholeRows() {
    Shape tenRowsOf12Bytes = Shape.of(10, 3);

    assertThat(Partitioner.maxSize(120).shards(FLOAT32, tenRowsOf12Bytes)).isEqualTo(1);
    assertThat(Partitioner.maxSize(47).shards(FLOAT32, tenRowsOf12Bytes)).isEqualTo(4);
    assertThat(Partitioner.maxSize(1).shards(FLOAT32, tenRowsOf12Bytes)).isEqualTo(10);
    assertThat(Partitioner.maxSize(1).atMost(3).shards(FLOAT32, tenRowsOf12Bytes)).isEqualTo(3);
  }

  @Test
  void theFirstShardsTakeTheRowsLeftOver() {
    RowSplit split = new RowSplit(Shape.of(13, 2), 5);

    assertThat(IntStream.rangeClosed(0, 5).mapToLong(split::firstRow))
        .containsExactly(0L, 3L, 6L, 9L, 11L, 13L);
  }

  @Test
  void sizesAndCountsMustBePositive() {
    assertThatThrownBy(() -> Partitioner.fixed(0)).isInstanceOf(InvalidArgumentException.class);
    assertThatThrownBy(() -> Partitioner.maxSize(0)).isInstanceOf(InvalidArgumentException.class);
    assertThatThrownBy(() -> Partitioner.minSize(1, 0))
        .isInstanceOf(InvalidArgumentException.class);
  }
}
