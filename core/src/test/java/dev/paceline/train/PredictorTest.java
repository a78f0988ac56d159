package dev.paceline.train;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.checkpoint.Safetensors;
import dev.paceline.data.Batch;
import dev.paceline.error.DataLossException;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.Tensor;
import dev.paceline.testing.Regression;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class PredictorTest {
  private final Model model = new Regression();

  @TempDir Path folder;

  @Test
  void predictsWithoutLabelsUntilClosed() {
    Path file = write(Map.of("weight", Tensor.ones(3, 1), "bias", Tensor.ones(1)), Map.of());
    Batch batch = Batch.of("x", Tensor.ones(1, 3));
    Predictor predictor = Predictor.load(model, file);

    assertThat(predictor.predict(batch).get("output").floatValue()).isEqualTo(4);

    predictor.close();
    assertThatThrownBy(() -> predictor.predict(batch))
        .isInstanceOf(FailedPreconditionException.class);
  }

  @Test
  void listsEveryMissingAndMisshapenWeight() {
    Path file = write(Map.of("weight", Tensor.ones(1, 3)), Map.of());

    assertThatThrownBy(() -> Predictor.load(model, file))
        .isInstanceOf(InvalidArgumentException.class)
        .hasMessageContainingAll(file.toString(), "'bias' is missing", "[1, 3], not", "[3, 1]");
  }

  @Test
  void damagedMetadataNamesTheFile() {
    Path file = write(model.initialWeights(0).all(), Map.of("paceline.example_shape.x", "3,?"));

    assertThatThrownBy(() -> Predictor.load(model, file))
        .isInstanceOf(DataLossException.class)
        .hasMessageContaining("model.safetensors");
  }

  private Path write(Map<String, Tensor> tensors, Map<String, String> metadata) {
    Path file = folder.resolve("model.safetensors");
    Safetensors.write(file, tensors, metadata);
    return file;
  }
}
