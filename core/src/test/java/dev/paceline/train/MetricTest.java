package dev.paceline.train;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import dev.paceline.data.Batch;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.Tensor;
import java.util.List;
import java.util.Map;
import java.util.Random;
import org.junit.jupiter.api.Test;

class MetricTest {
  private static final Tensor LOGITS = Tensor.of(new float[] {2, 0, 0, 0, 1, 0, 0, 0, 3}, 3, 3);

  @Test
  void accuracyTakesIndicesOrOneHotLabelsAndWeights() {
    Batch indices = Batch.of("label", Tensor.of(new int[] {0, 2, 2}));
    Batch oneHot = Batch.of("y", indices.get("label").oneHot(3));

    assertThat(score(Metric.accuracy(), LOGITS, indices)).isEqualTo(2 / 3.0);
    assertThat(score(Metric.accuracy(), LOGITS, oneHot)).isEqualTo(2 / 3.0);
    assertThat(score(Metric.accuracy(), LOGITS, indices.withWeights(floats(1, 6, 1))))
        .isEqualTo(0.25);
  }

  @Test
  void oneScoreIsALogitUnlessDeclaredAProbability() {
    Batch batch = Batch.of("label", floats(0, 1));
    Tensor scores = floats(0.25f, 0.75f);

    assertThat(score(Metric.accuracy(), scores, batch)).isEqualTo(0.5);
    assertThat(score(Metric.accuracy().fromProbabilities(), scores, batch)).isEqualTo(1);
    assertThat(score(Metric.logLoss().fromProbabilities(), scores, batch))
        .isCloseTo(-Math.log(0.75), within(1e-12));
  }

  @Test
  void logLossStaysExactForExtremeLogits() {
    assertThat(score(Metric.logLoss(), floats(1000, -1000), Batch.of("label", floats(0, 0))))
        .isEqualTo(500);
    assertThat(score(Metric.logLoss(), LOGITS.slice(0, 1).mul(1000), Batch.of("y", floats(1))))
        .isEqualTo(2000);
    assertThat(score(Metric.logLoss(), LOGITS.slice(0, 1), Batch.of("y", floats(0))))
        .isCloseTo(Math.log(Math.exp(2) + 2) - 2, within(1e-12));
  }

  @Test
  void squaredErrorAveragesOverValuesAndThenWeightedExamples() {
    Tensor outputs = Tensor.of(new float[] {1, 3, 0, 0}, 2, 2);
    Batch batch = Batch.of("target", Tensor.zeros(2, 2)).withWeights(floats(1, 3));

    assertThat(score(Metric.meanSquaredError(), outputs, batch)).isEqualTo(5 / 4.0);
  }

  @Test
  void aucOfRareEventsMatchesCountingEveryWeightedPair() {
    Random random = new Random(1);
    int count = 2000;
    float[] scores = new float[count];
    float[] labels = new float[count];
    float[] weights = new float[count];
    for (int i = 0; i < count; i++) {
      labels[i] = random.nextInt(10) == 0 ? 1 : 0;
      scores[i] = (float) (1 / (1 + Math.exp(9 - labels[i] - random.nextGaussian())));
      weights[i] = random.nextFloat();
    }
    double ordered = 0;
    double pairs = 0;
    for (int i = 0; i < count; i++) {
      for (int j = 0; j < count; j++) {
        double weight = labels[i] * (1 - labels[j]) * weights[i] * weights[j];
        pairs += weight;
        ordered += scores[i] > scores[j] ? weight : 0;
      }
    }
    Batch batch = Batch.of("label", floats(labels)).withWeights(floats(weights));

    assertThat(score(Metric.auc().fromProbabilities(), floats(scores), batch))
        .isCloseTo(ordered / pairs, within(1e-4));
  }

  @Test
  void aucCountsTiesAsHalfAndNeedsBothLabelsAndRealScores() {
    Batch both = Batch.of("label", floats(0, 1));

    assertThat(score(Metric.auc(), floats(3, 3), both)).isEqualTo(0.5);
    assertThat(score(Metric.auc(), Tensor.of(new float[] {5, 4, 0, 1}, 2, 2), both)).isEqualTo(1);
    assertThat(score(Metric.auc(), floats(1, 2), Batch.of("label", floats(1, 1)))).isNaN();
    assertThat(score(Metric.auc(), floats(Float.NaN, 2), both)).isNaN();
  }

  @Test
  void mergedStatesGiveTheResultOfTheWhole() {
    Tensor scores = floats(-1, 2, 0.5f, -3, 1);
    Batch batch = Batch.of("label", floats(0, 1, 0, 1, 1)).withWeights(floats(1, 2, 3, 4, 5));
    for (Metric metric :
        List.of(Metric.accuracy(), Metric.auc(), Metric.logLoss(), Metric.meanSquaredError())) {
      Tensor first = metric.measure(Map.of("out", scores.slice(0, 2)), batch.slice(0, 2));
      Tensor rest = metric.measure(Map.of("out", scores.slice(2, 5)), batch.slice(2, 5));

      assertThat(metric.result(metric.merge(first, rest)))
          .as(metric.name())
          .isCloseTo(score(metric, scores, batch), within(1e-12));
    }
  }

  @Test
  void paddingNeedsNoValidLabel() {
    Batch batch = Batch.of("label", floats(0, -1, 2)).withWeights(floats(1, 0, 1));

    assertThat(score(Metric.accuracy(), LOGITS, batch)).isEqualTo(1);
  }

  @Test
  void outputsAndLabelsAreChosenByName() {
    Map<String, Tensor> outputs = Map.of("click", floats(1), "buy", floats(-1));
    Batch batch = Batch.of("clicked", floats(1));
    StandardMetric metric = Metric.accuracy().label("clicked");

    assertThat(metric.result(metric.output("click").measure(outputs, batch))).isEqualTo(1);
    assertThat(metric.result(metric.output("buy").measure(outputs, batch))).isEqualTo(0);
    assertThatThrownBy(() -> metric.measure(outputs, batch)).hasMessageContaining("output(...)");
    assertThatThrownBy(() -> Metric.accuracy().output("buy").measure(outputs, batch))
        .hasMessageContaining("[clicked]");
  }

  @Test
  void labelsThatCannotMatchAreRefused() {
    assertThatThrownBy(() -> score(Metric.accuracy(), LOGITS, Batch.of("y", floats(0, 1, 3))))
        .isInstanceOf(InvalidArgumentException.class)
        .hasMessageContaining("from 0 to 2, but got 3");
    assertThatThrownBy(() -> score(Metric.auc(), floats(1, 2), Batch.of("y", floats(-1, 1))))
        .hasMessageContaining("from 0 to 1");
    assertThatThrownBy(
            () -> score(Metric.meanSquaredError(), LOGITS, Batch.of("y", floats(0, 1, 2))))
        .hasMessageContaining("cannot compare");
  }

  private static double score(Metric metric, Tensor scores, Batch batch) {
    return metric.result(metric.measure(Map.of("out", scores), batch));
  }

  private static Tensor floats(float... values) {
    return Tensor.of(values);
  }
}
