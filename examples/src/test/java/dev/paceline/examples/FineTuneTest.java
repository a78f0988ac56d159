package dev.paceline.examples;

import static org.assertj.core.api.Assertions.assertThat;

import ai.djl.training.loss.Loss;
import dev.paceline.checkpoint.Safetensors;
import dev.paceline.cluster.TaskId;
import dev.paceline.djl.DjlModel;
import dev.paceline.train.Weights;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class FineTuneTest {
  private static final Path MODULE = Path.of("pytorch/pretrained.pt");

  @Test
  void stopsEarlyAndKeepsTheBestStepWithItsStemUntouched(@TempDir Path run) throws IOException {
    List<String> lines = Printed.by(() -> FineTune.main(arguments(run)));

    assertStoppedEarlyAndKeptTheBest(lines, run);
  }

  @Test
  @Tag("long")
  void doesSoTooWhenAWorkerIsKilled(@TempDir Path run) throws IOException {
    String[] args = arguments(run);

    List<String> lines =
        KilledRun.of(() -> FineTune.main(args), TaskId.worker(0), "step 64:", "step 128:");

    assertThat(lines).anyMatch(line -> line.contains("worker:0 died"));
    assertStoppedEarlyAndKeptTheBest(
        lines.stream().filter(line -> line.matches("(kept )?step .*")).toList(), run);
  }

  private static String[] arguments(Path run) {
    return new String[] {MODULE.toString(), "data/fashion-mnist-sample", run.toString()};
  }

  private static void assertStoppedEarlyAndKeptTheBest(List<String> lines, Path run)
      throws IOException {
    List<String> validations = lines.subList(0, lines.size() - 1);
    String best = validations.get(validations.size() - 3);
    assertThat(validations.stream().min(Comparator.comparing(FineTuneTest::figures)))
        .contains(best);
    long bestStep = 64L * (validations.size() - 2);
    assertThat(lines.getLast())
        .isEqualTo("kept step %d of %d%s".formatted(bestStep, bestStep + 128, figures(best)))
        .containsPattern("accuracy 0.8");
    try (Stream<Path> kept = Files.list(run)) {
      assertThat(kept.map(path -> path.getFileName().toString()))
          .anyMatch(name -> name.contains("-step-" + bestStep + "-"));
    }
    Weights before = DjlModel.torchScript(MODULE, Loss::l1Loss).initialWeights(0);
    assertThat(Safetensors.read(run.resolve("best.safetensors")).tensors())
        .containsEntry("stem.0.weight", before.get("stem.0.weight"))
        .doesNotContainEntry("features.0.weight", before.get("features.0.weight"));
  }

  private static String figures(String line) {
    return line.substring(line.indexOf(':'));
  }
}
