package dev.paceline.examples;

import static org.assertj.core.api.Assertions.assertThat;

import dev.paceline.cluster.TaskId;
import dev.paceline.launch.MultiProcessRunner;
import dev.paceline.launch.SharedState;
import dev.paceline.remote.RemoteRunnable;
import java.io.PrintStream;
import java.time.Duration;
import java.util.List;

/** Runs an example on a chief, a worker and a server, and kills one of them in mid-training. */
final class KilledRun {
  private static final Duration PATIENCE = Duration.ofMinutes(2);

  private KilledRun() {}

  /** Kills the victim after epoch 0 and before epoch 2, and returns what the chiefs printed. */
  static List<String> of(RemoteRunnable program, TaskId victim) {
    return of(program, victim, "finished epoch 0", "finished epoch 1");
  }

  /** Kills it once a line starts with {@code after}, holding the program at {@code before}. */
  static List<String> of(RemoteRunnable program, TaskId victim, String after, String before) {
    var cluster = MultiProcessRunner.builder().chief().workers(1).parameterServers(1);
    try (var runner =
        cluster.start(
            task -> {
              System.setOut(pacedBy(task.shared(), after, before));
              program.run();
              return true;
            })) {
      runner.shared().await("training", PATIENCE);
      runner.kill(victim);
      assertThat(runner.exitCode(victim)).as("128 plus SIGKILL").hasValue(137);
      runner.restart(victim);
      runner.shared().set("killed");
      runner.await(TaskId.chief(), PATIENCE);
      return runner.output(TaskId.chief());
    }
  }

  private static PrintStream pacedBy(SharedState shared, String after, String before) {
    return new PrintStream(System.out, true) {
      @Override
      public void println(String line) {
        super.println(line);
        if (line.startsWith(after)) {
          shared.set("training");
        } else if (line.startsWith(before)) {
          shared.await("killed", PATIENCE);
        }
      }
    };
  }
}
