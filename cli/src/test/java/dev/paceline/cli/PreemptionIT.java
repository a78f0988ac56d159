package dev.paceline.cli;

import static org.assertj.core.api.Assertions.assertThat;

import dev.paceline.checkpoint.Checkpoint;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class PreemptionIT {
  @TempDir Path folder;

  @Test
  @Tag("long")
  void sigtermToTheDemoSavesWhileItsServerLives() throws Exception {
    Path run = folder.resolve("run");
    try (Command demo =
        Command.start(
            folder, "demo", "--json", "--workers", 1, "--epochs", 100_000, "--checkpoints", run)) {
      long seen = demo.awaitEvent("progress", e -> e.get("step").asLong() > 5).get("step").asLong();
      List<ProcessHandle> tasks = demo.handle().descendants().toList();

      demo.handle().destroy();
      demo.handle().destroy();

      assertThat(demo.exitsWith(143).err).isEmpty();
      assertThat(Checkpoint.latest(run).orElseThrow().step()).isGreaterThanOrEqualTo(seen);
      assertThat(tasks).hasSize(3).noneMatch(ProcessHandle::isAlive);
      assertThat(demo.tasks("lost")).isEmpty();
    }
  }

  @Test
  void sigtermToTheLauncherSavesOnceAndGivesTheProgramsRestartCode() throws Exception {
    Files.writeString(
        folder.resolve("Count.java"),
        """
        import dev.paceline.Paceline;
        import dev.paceline.preemption.*;
        import dev.paceline.strategy.ReduceOp;
        import dev.paceline.tensor.Tensor;

        void main() {
          var strategy = Paceline.strategy();
          var count = strategy.variable("count", Tensor.scalar(0L));
          var config = TerminationConfig.defaults().withRestartCode(42);
          var handler =
              PreemptionCheckpointHandler.builder(Path.of("run")).config(config).open(strategy);
          while (true) {
            handler.run(step -> {
              count.assignAdd(strategy.reduce(ReduceOp.SUM, strategy.run(_ -> Tensor.scalar(1L))));
              if (step == 3) IO.println("training");
            });
          }
        }
        """);
    try (Command launch = Command.start(folder, "launch", "Count.java")) {
      launch.awaitLine("training");

      launch.handle().destroy();

      assertThat(launch.exitsWith(42).err).noneMatch(line -> line.contains("restarting"));
      assertThat(Checkpoint.list(folder.resolve("run"))).hasSize(1);
      Checkpoint saved = Checkpoint.latest(folder.resolve("run")).orElseThrow();
      assertThat(saved.tensor("count").longValue()).isEqualTo(2 * saved.step());
    }
  }
}
