package dev.paceline.cli;

import static org.assertj.core.api.Assertions.assertThat;

import dev.paceline.checkpoint.Safetensors;
import dev.paceline.tensor.Tensor;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class TrainIT {
  @Test
  void aModuleTrainsOnLaunchedServersAndIsExportedWithItsBuffers(@TempDir Path folder)
      throws Exception {
    Path module = Command.CHECKOUT.resolve("djl/src/test/resources/torchscript/dropout.pt");
    Path data = Command.CHECKOUT.resolve("cli/src/test/resources/train/shop.npz");
    try (Command train =
        Command.start(
            folder,
            "train",
            module,
            "--data",
            data,
            "--label=clicked",
            "--input=counts/8",
            "--batch-size=8",
            "--epochs=4",
            "--workers=1",
            "--ps=1",
            "--export=weights")) {
      assertThat(train.exitsWith(0).out.getLast()).endsWith("trained 12 steps on 96 examples");
    }
    assertThat(Safetensors.read(folder.resolve("weights")).tensors())
        .containsEntry("body.1.num_batches_tracked", Tensor.scalar(12L));
  }
}
