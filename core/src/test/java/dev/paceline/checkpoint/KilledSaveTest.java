package dev.paceline.checkpoint;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import dev.paceline.cluster.TaskId;
import dev.paceline.collective.MultiWorkerMirroredStrategy;
import dev.paceline.launch.MultiProcessRunner;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.DisabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

@DisabledOnOs(OS.WINDOWS)
class KilledSaveTest {
  private static final TaskId SAVER = TaskId.worker(0);
  private static final int FLOATS = 1 << 22;

  @TempDir Path folder;

  @Test
  void aProcessKilledWhileItWritesLeavesTheCheckpointBefore() throws IOException {
    URI location = folder.toUri();
    try (var runner = MultiProcessRunner.builder().workers(1).start(_ -> saveForEver(location))) {
      await()
          .atMost(Duration.ofMinutes(1))
          .pollInterval(Duration.ofMillis(10))
          .ignoreExceptions() // The saver removes old folders.
          .until(() -> freezesInASave(runner));
      runner.kill(SAVER);
    }
    List<Path> saves = saves();
    Path torn = saves.getLast();
    assertThat(isCommitted(torn)).isFalse();

    try (var strategy = MultiWorkerMirroredStrategy.local();
        var manager = CheckpointManager.builder(folder).open(strategy)) {
      Variable weights = strategy.variable("weights", Tensor.zeros(FLOATS));
      long step = manager.restore().orElseThrow().step();

      assertThat(torn.getFileName().toString()).contains("-step-" + (step + 1) + "-");
      assertThat(weights.read()).isEqualTo(Tensor.zeros(FLOATS).add((double) step));
      manager.save(step + 1);
      manager.await();
      assertThat(saves()).allMatch(KilledSaveTest::isCommitted);
    }
  }

  /** A checkpoint's weights all equal its step. */
  private static boolean saveForEver(URI location) {
    try (var strategy = MultiWorkerMirroredStrategy.local();
        var manager = CheckpointManager.builder(location).open(strategy)) {
      Variable weights = strategy.variable("weights", Tensor.zeros(FLOATS));
      for (long step = 1; ; step++) {
        weights.assign(Tensor.zeros(FLOATS).add((double) step));
        manager.save(step);
        manager.await();
      }
    }
  }

  private boolean freezesInASave(MultiProcessRunner<?> runner) throws IOException {
    if (!isInALaterSave()) {
      return false;
    }
    runner.freeze(SAVER);
    boolean isCaught = false;
    try {
      isCaught = isInALaterSave();
      return isCaught;
    } finally {
      if (!isCaught) {
        runner.thaw(SAVER);
      }
    }
  }

  private boolean isInALaterSave() throws IOException {
    List<Path> saves = saves();
    return saves.size() > 1 && !isCommitted(saves.getLast());
  }

  private List<Path> saves() throws IOException {
    try (Stream<Path> all = Files.list(folder)) {
      return all.filter(each -> each.getFileName().toString().startsWith("ckpt-"))
          .sorted()
          .toList();
    }
  }

  private static boolean isCommitted(Path save) {
    return Files.exists(save.resolve("manifest.json"));
  }
}
