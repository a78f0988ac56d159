package dev.paceline.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.data.Batch;
import dev.paceline.data.Dataset;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.PacelineException;
import dev.paceline.train.Metric;
import dev.paceline.train.Predictor;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class FashionMnistTest {
  private static final Path SAMPLE = Path.of("data/fashion-mnist-sample");

  @TempDir Path folder;

  @Test
  void appliesWhatItPlannedAndExportsWhatItMeasured() {
    long examples = FashionMnist.images(SAMPLE, "train").examples();
    long steps = Math.ceilDiv(examples, 64) + 10;
    Path export = folder.resolve("model.safetensors");
    String[] args = {"--data", SAMPLE.toString(), "--steps", "" + steps, "--export", "" + export};

    List<String> lines = Printed.by(() -> FashionMnist.main(args));

    double accuracy = accuracyOf(export);
    String counts = "\"steps\":%d,\"examples\":%d".formatted(steps, examples + 640);
    assertThat(lines).hasSize((int) steps + 2);
    assertThat(lines.getFirst()).isEqualTo("{\"event\":\"plan\"," + counts + "}");
    assertThat(lines.get(1)).startsWith("{\"event\":\"progress\",\"step\":1,\"loss\":2.");
    assertThat(lines.getLast())
        .isEqualTo("{\"event\":\"done\"," + counts + ",\"accuracy\":" + accuracy + "}");
    assertThat(accuracy).isGreaterThan(0.65);
  }

  @Test
  void missingOrMisshapenDataIsNamed() throws IOException {
    assertThatThrownBy(() -> FashionMnist.images(folder, "train"))
        .isInstanceOf(PacelineException.class)
        .hasMessageContaining("train-images-idx3-ubyte");

    byte[] twoByTwo = ByteBuffer.allocate(20).putInt(0x803).putInt(1).putInt(2).putInt(2).array();
    byte[] oneLabel = ByteBuffer.allocate(9).putInt(0x801).putInt(1).array();
    Files.write(folder.resolve("train-images-idx3-ubyte"), twoByTwo);
    Files.write(folder.resolve("train-labels-idx1-ubyte"), oneLabel);
    assertThatThrownBy(() -> FashionMnist.images(folder, "train"))
        .isInstanceOf(InvalidArgumentException.class)
        .hasMessageContainingAll("28 x 28", "[1, 2, 2]");
  }

  @Test
  void wrongFlagsAreNamed() {
    assertThatThrownBy(() -> Flags.parse("--epochs", "2"))
        .hasMessageContaining("--data is missing");
    assertThatThrownBy(() -> Flags.parse("--date", "d"))
        .hasMessageContaining("unknown flag --date");
    assertThatThrownBy(() -> Flags.parse("--data")).hasMessageContaining("needs a value");
    assertThatThrownBy(() -> Flags.parse("--data", "d", "--steps", "0"))
        .hasMessageContaining("--steps must be from 1");
    assertThatThrownBy(() -> Flags.parse("--data", "d", "--seed", "x"))
        .hasMessageContaining("whole number");
  }

  private static double accuracyOf(Path export) {
    Dataset test = FashionMnist.images(SAMPLE, "t10k");
    Batch all = test.batch((int) test.examples()).batchAt(0, 0);
    try (Predictor predictor = Predictor.load(FashionMnist.model(), export)) {
      return Metric.accuracy().result(Metric.accuracy().measure(predictor.predict(all), all));
    }
  }
}
