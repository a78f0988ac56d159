package dev.paceline.optim;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.NonFiniteException;
import dev.paceline.tensor.SparseRows;
import dev.paceline.tensor.Tensor;
import java.util.Map;
import org.junit.jupiter.api.Test;

class ClippingTest {
  private final Map<String, Tensor> gradients =
      Map.of("a", Tensor.scalar(3f), "b", Tensor.of(new double[] {0, -4}));

  @Test
  void sparseRowsCountByTheirSums() {
    var rows = new SparseRows(Tensor.of(new int[] {9, 9}), Tensor.of(new float[] {1, 3}));

    Clipping.Clipped clipped =
        Clipping.byGlobalNorm(Map.of("dense", Tensor.scalar(3f)), Map.of("sparse", rows), 2.5);

    assertThat(clipped.dense()).isEqualTo(Map.of("dense", Tensor.scalar(1.5f)));
    assertThat(clipped.sparse())
        .isEqualTo(Map.of("sparse", rows.withValues(Tensor.of(new float[] {2}))));
  }

  @Test
  void scalesEveryGradientByTheWholeModelsNorm() {
    assertThat(Clipping.globalNorm(gradients.values())).isEqualTo(5);
    assertThat(Clipping.byGlobalNorm(gradients, 2.5))
        .isEqualTo(Map.of("a", Tensor.scalar(1.5f), "b", Tensor.of(new double[] {0, -2})));
  }

  @Test
  void leavesAShortGradientAlone() {
    assertThat(Clipping.byGlobalNorm(gradients, 5)).isEqualTo(gradients);
  }

  @Test
  void clipsAGradientWhoseSquareOverflowsFloat32() {
    Tensor clipped = Clipping.byGlobalNorm(Map.of("w", Tensor.scalar(1e30f)), 1).get("w");

    assertThat(clipped.floatValue()).isCloseTo(1f, within(1e-6f));
  }

  @Test
  void namesAGradientThatIsNotFinite() {
    Map<String, Tensor> broken = Map.of("a", Tensor.ones(2), "b", Tensor.scalar(Float.NaN));

    assertThatThrownBy(() -> Clipping.byGlobalNorm(broken, 1))
        .isInstanceOf(NonFiniteException.class)
        .hasMessage("the gradient of b holds NaN or infinity");
  }

  @Test
  void refusesIntegersAndALimitThatIsNotPositive() {
    assertThatThrownBy(() -> Clipping.byGlobalNorm(Map.of("n", Tensor.range(2)), 1))
        .isInstanceOf(InvalidArgumentException.class);
    assertThatThrownBy(() -> Clipping.byGlobalNorm(gradients, 0))
        .isInstanceOf(InvalidArgumentException.class);
  }
}
