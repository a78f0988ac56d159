package dev.paceline.cli;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.spi.ToolProvider;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class LaunchIT {
  @TempDir Path folder;

  @Test
  void aJarsFunctionsRunOnWorkersThatAreRestartedAndItsExitCodeIsPassedOn() throws Exception {
    write(
        "Visits.java",
        """
        package shop;

        import dev.paceline.Paceline;
        import dev.paceline.ps.ParameterServerStrategy;
        import dev.paceline.tensor.Tensor;

        public class Visits {
          public static void main(String[] args) {
            try (var strategy = (ParameterServerStrategy) Paceline.strategy()) {
              var visits = strategy.variable("visits", Tensor.scalar(0L));
              var coordinator = strategy.coordinator();
              long pid = coordinator.schedule(() -> ProcessHandle.current().pid()).fetch();
              ProcessHandle.of(pid).orElseThrow().destroyForcibly();
              for (int i = 0; i < 100; i++) {
                coordinator.scheduleStep(() -> visits.assignAdd(1));
              }
              coordinator.join();
              System.out.println(visits.read().longValue() + " " + java.util.List.of(args));
            }
            System.exit(7);
          }
        }
        """);
    try (Command classpath = Command.start(folder, "classpath")) {
      String library = classpath.exitsWith(0).out.getFirst();
      assertThat(library).doesNotContain("paceline-examples");
      tool("javac", "-cp", library, "-d", folder + "/classes", folder + "/Visits.java");
    }
    tool("jar", "-cfe", folder + "/a shop.jar", "shop.Visits", "-C", folder + "/classes", ".");

    try (Command launch =
        Command.start(
            folder,
            "launch",
            "--workers",
            1,
            "--ps",
            1,
            "a shop.jar",
            "--ps",
            "$(id) *",
            "@Visits.java")) {
      assertThat(launch.exitsWith(7).out)
          .containsExactly("[chief:0] 100 [--ps, $(id) *, @Visits.java]");
      assertThat(launch.err).contains("paceline: worker:0 was killed by signal 9; restarting it");
    }
  }

  @Test
  void everyWorkerRunsASourceFileAndOneThatKeepsFailingEndsTheJob() throws Exception {
    write(
        "Hello.java",
        """
        import dev.paceline.cluster.TfConfig;

        void main() throws Exception {
          int index = TfConfig.fromEnvironment().task().orElseThrow().index();
          if (index == 0) {
            Thread.currentThread().join();
          }
          IO.println("at least " + System.getenv("PACELINE_MIN_WORKERS"));
          throw new IllegalStateException("out of luck");
        }
        """);

    try (Command launch =
        Command.start(folder, "launch", "--min-workers", 2, "--max-restarts", 1, "Hello.java")) {
      assertThat(launch.exitsWith(1).out)
          .containsExactly("[worker:1] at least 2", "[worker:1] at least 2");
      assertThat(launch.err)
          .anyMatch(line -> line.contains("Hello.java:9"))
          .last()
          .asString()
          .endsWith("out of luck; not restarting it again");
    }
  }

  @Test
  void aUsersOwnMainEndsWithALauncherThatIsKilled() throws Exception {
    write(
        "forever.java",
        """
        public class Forever {
          public static void main(String[] args) throws Exception {
            System.out.println("running");
            Thread.currentThread().join();
          }
        }
        """);
    Path temporary = Files.createDirectory(folder.resolve("temporary"));

    try (Command launch =
        new Command(
            folder,
            Map.of("JDK_JAVA_OPTIONS", "-Djava.io.tmpdir=" + temporary),
            Command.words("launch", "--workers", 1, "--ps", 1, "forever.java"))) {
      launch.awaitLine("running");
      List<ProcessHandle> tasks = launch.awaitChildren(3);

      launch.handle().destroyForcibly();

      launch.exitsWith(137);
      Command.awaitGone(tasks);
    }
  }

  @Test
  void aProgramThatCannotRunIsOneLine() throws Exception {
    write("Broken.java", "class Broken {\n  void main() { missing(); }\n}");
    write("Inert.java", "class Inert {}");
    write("fake.jar", "not a jar");

    Command.start(folder, "launch", "Broken.java").refuses("Broken.java:2: cannot find symbol");
    Command.start(folder, "launch", "Inert.java").refuses("Inert has no main method");
    Command.start(folder, "launch", "fake.jar").refuses("fake.jar is neither a jar nor");
  }

  private void write(String name, String text) throws IOException {
    Files.writeString(folder.resolve(name), text);
  }

  private static void tool(String name, String... arguments) {
    assertThat(ToolProvider.findFirst(name).orElseThrow().run(System.out, System.err, arguments))
        .isZero();
  }
}
