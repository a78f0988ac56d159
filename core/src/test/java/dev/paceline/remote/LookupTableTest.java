package dev.paceline.remote;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.Tensor;
import java.util.List;
import org.junit.jupiter.api.Test;

class LookupTableTest {
  private static final Tensor KEYS = Tensor.of(new long[] {7, -1});
  private static final Tensor ROWS = Tensor.of(new float[] {1, 2, 3, 4}, 2, 2);

  @Test
  void integersOfAnyWidthFindRows() {
    LookupTable table = LookupTable.of(KEYS, ROWS, Tensor.zeros(2));

    assertThat(table.lookup(Tensor.of(new int[] {-1, 0, 7}, 1, 3)))
        .isEqualTo(Tensor.of(new float[] {3, 4, 0, 0, 1, 2}, 1, 3, 2));
  }

  @Test
  void valuesMayBeStrings() {
    LookupTable table =
        LookupTable.of(KEYS, Tensor.of(new String[] {"a", "b"}), Tensor.scalar("?"));

    assertThat(table.lookup(Tensor.of(new long[] {-1, 3})).toStringArray())
        .containsExactly("b", "?");
  }

  @Test
  void whatDoesNotFitIsRefused() {
    List<Runnable> mistakes =
        List.of(
            () -> LookupTable.of(Tensor.of(new long[] {7, 7}), ROWS, Tensor.zeros(2)),
            () -> LookupTable.of(KEYS, ROWS, Tensor.zeros(3)),
            () -> LookupTable.of(Tensor.zeros(2), ROWS, Tensor.zeros(2)),
            () -> LookupTable.of(KEYS, ROWS, Tensor.zeros(2)).lookup(Tensor.scalar("7")));

    assertThat(mistakes)
        .allSatisfy(
            each -> assertThatThrownBy(each::run).isInstanceOf(InvalidArgumentException.class));
  }
}
