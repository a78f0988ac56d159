package dev.paceline.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import dev.paceline.data.Batch;
import dev.paceline.tensor.Tensor;
import dev.paceline.train.Gradient;
import dev.paceline.train.Gradients;
import dev.paceline.train.Model;
import dev.paceline.train.StepContext;
import dev.paceline.train.Weights;
import java.util.HashMap;
import java.util.Map;
import org.junit.jupiter.api.Test;

class SpiralsTest {
  private static final float NUDGE = 0.01f;

  private final Model model = new Spirals();
  private final Weights weights = model.initialWeights(0);
  private final Batch batch = Spirals.points(8, 0);

  @Test
  void everyGradientMatchesFiniteDifferences() {
    Gradients gradients =
        model.gradients(weights, batch, new StepContext(0, weights.parameters().keySet()));

    for (String name : weights.parameters().keySet()) {
      float[] exact = ((Gradient.Dense) gradients.byParameter().get(name)).values().toFloatArray();
      for (int i = 0; i < exact.length; i++) {
        double slope = (lossWith(name, i, NUDGE) - lossWith(name, i, -NUDGE)) / (2 * NUDGE);

        assertThat((double) exact[i]).as("%s[%d]", name, i).isCloseTo(slope, within(2e-3));
      }
    }
  }

  @Test
  void learnsTheArms() {
    String printed = Printed.by(() -> Spirals.main(new String[0])).getLast();

    assertThat(printed).startsWith("1410 steps, accuracy ");
    assertThat(Double.parseDouble(printed.replaceAll(".* ", ""))).isGreaterThan(0.95);
  }

  private double lossWith(String name, int index, float nudge) {
    float[] values = weights.get(name).toFloatArray();
    values[index] += nudge;
    Map<String, Tensor> nudged = new HashMap<>(weights.parameters());
    nudged.put(name, Tensor.of(values).reshape(weights.get(name).shape()));
    return model.loss(model.predict(Weights.of(nudged), batch), batch).sum();
  }
}
