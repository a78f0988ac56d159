package dev.paceline.testing;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.joining;
import static org.assertj.core.api.Assertions.assertThat;

import dev.paceline.Paceline;
import dev.paceline.data.Dataset;
import dev.paceline.launch.LocalCluster;
import dev.paceline.launch.internal.Program;
import dev.paceline.optim.Optimizer;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.strategy.Strategy;
import dev.paceline.train.Trainer;
import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.List;
import java.util.spi.ToolProvider;
import org.junit.platform.launcher.LauncherSession;
import org.junit.platform.launcher.LauncherSessionListener;

/**
 * Halves the time in which the tests' processes start, with a class-data archive that the build
 * names in their {@code JAVA_TOOL_OPTIONS}. An archive covers only jars at the head of a class
 * path, so this packs Paceline's classes and reorders the path that children inherit.
 */
public final class ClassCache implements LauncherSessionListener {
  @Override
  public void launcherSessionOpened(LauncherSession session) {
    String archive = System.getProperty("paceline.test.archive");
    if (archive != null && System.getProperty("paceline.test.archived") == null) {
      System.setProperty("paceline.test.archived", "true");
      try {
        build(Path.of(archive));
      } catch (IOException | InterruptedException e) {
        throw new AssertionError("cannot make " + archive, e);
      }
    }
  }

  private static void build(Path archive) throws IOException, InterruptedException {
    Path classes = archive.resolveSibling("classes");
    Path jar = archive.resolveSibling("archived-classes.jar");
    Files.deleteIfExists(archive);
    ToolProvider.findFirst("jar")
        .orElseThrow()
        .run(System.out, System.err, "-c0f", jar.toString(), "-C", classes.toString(), ".");
    List<Path> entries = new ArrayList<>(Program.ownClassPath());
    entries.set(entries.indexOf(classes), jar);
    entries.sort(Comparator.comparing(Files::isDirectory));
    System.setProperty("java.class.path", join(entries));

    Path list = archive.resolveSibling("archived-classes.txt");
    Path folder = Files.createTempDirectory(archive.getParent(), "rehearsal");
    java(entries, "-XX:DumpLoadedClassList=" + list, Rehearsal.class.getName(), folder.toString());
    java(
        entries.stream().filter(Files::isRegularFile).toList(),
        "-Xshare:dump",
        "-XX:SharedClassListFile=" + list,
        "-XX:SharedArchiveFile=" + archive);
  }

  private static void java(List<Path> classPath, String... arguments)
      throws IOException, InterruptedException {
    ProcessBuilder builder =
        new ProcessBuilder(
            Path.of(System.getProperty("java.home"), "bin", "java").toString(),
            "--enable-native-access=ALL-UNNAMED",
            "--class-path",
            join(classPath));
    builder.command().addAll(List.of(arguments));
    builder.environment().put("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1");
    Process process = builder.redirectErrorStream(true).start();
    String output = new String(process.getInputStream().readAllBytes(), UTF_8);
    assertThat(process.waitFor()).as(output).isZero();
  }

  private static String join(List<Path> classPath) {
    return classPath.stream().map(Path::toString).collect(joining(File.pathSeparator));
  }

  /** Uses the classes that most processes need. */
  static final class Rehearsal {
    static void main(String[] arguments) {
      try (LocalCluster cluster = LocalCluster.workers(1).parameterServers(2).start();
          var strategy = ParameterServerStrategy.connect(cluster.resolver())) {
        fit(strategy, Path.of(arguments[0], "servers"));
      }
      MirroredThreads.run(2, strategy -> fit(strategy, Path.of(arguments[0], "mirrored")));
      try (Strategy strategy = Paceline.strategy()) {
        fit(strategy, Path.of(arguments[0], "local"));
      }
    }

    private static Object fit(Strategy strategy, Path checkpoints) {
      Dataset data = Dataset.of(Regression.examples(16, 0));
      Trainer trainer =
          Trainer.of(new Regression(), strategy)
              .optimizer(Optimizer.sgd(0.1))
              .checkpoints(checkpoints);
      trainer.fit(data.shuffle(0).batch(4), 1);
      return trainer.evaluate(data.batch(4));
    }
  }
}
