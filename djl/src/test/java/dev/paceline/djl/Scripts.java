package dev.paceline.djl;

import ai.djl.training.loss.Loss;
import dev.paceline.checkpoint.Safetensors;
import dev.paceline.data.Batch;
import dev.paceline.tensor.Tensor;
import java.nio.file.Path;
import java.util.Map;
import java.util.Objects;

/** The TorchScript modules that make.py wrote, and what PyTorch computed with one. */
final class Scripts {
  private static final Path FOLDER = Path.of("src/test/resources/torchscript");

  static final Map<String, Tensor> PYTORCH =
      Safetensors.read(FOLDER.resolve("shop.safetensors")).tensors();

  static final Batch BATCH =
      Batch.of("counts", recorded("counts"))
          .with("site", recorded("site"))
          .with("label", recorded("label"));

  private Scripts() {}

  static Path file(String name) {
    return FOLDER.resolve(name + ".pt");
  }

  static DjlModel model(String name) {
    return DjlModel.torchScript(file(name), Loss::softmaxCrossEntropyLoss);
  }

  static Tensor recorded(String name) {
    return Objects.requireNonNull(PYTORCH.get(name), name);
  }
}
