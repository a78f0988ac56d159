package dev.paceline.djl;

import static org.assertj.core.api.Assertions.assertThat;

import ai.djl.training.loss.Loss;
import dev.paceline.cluster.ClusterResolver;
import dev.paceline.cluster.TfConfig;
import dev.paceline.data.Dataset;
import dev.paceline.optim.Optimizer;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.remote.RemoteSupplier;
import dev.paceline.train.Trainer;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.function.Supplier;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** DJL on a server process that was started without it. */
class GenericServerTest {
  private static final String CLASS_PATH = System.getProperty("java.class.path");

  /** This module, DJL, and what only DJL brings. */
  private static final Pattern NOT_CORE =
      Pattern.compile("[/\\\\](djl[/\\\\]target|ai[/\\\\]djl|jna|commons-[a-z0-9]+)[/\\\\]");

  private static final String SERVER =
      """
      import dev.paceline.cluster.*;
      import dev.paceline.server.TaskServer;
      public class Server {
        public static void main(String[] arguments) throws Exception {
          System.out.println(ClassLoader.getSystemResource("ai/djl/engine/Engine.class"));
          for (TaskId task : new TaskId[] {TaskId.worker(0), TaskId.ps(0)}) {
            System.out.println(TaskServer.start(task, new Address("127.0.0.1", 0)).address());
          }
          System.in.read();
          System.exit(0);
        }
      }
      """;

  @TempDir static Path folder;
  private static Process server;
  private static ClusterResolver cluster;

  @BeforeAll
  static void start() throws IOException {
    server = startServer();
    BufferedReader output = server.inputReader();
    assertThat(output.readLine()).as("DJL on the server's class path").isEqualTo("null");
    cluster =
        TfConfig.parse(
            "{\"cluster\": {\"worker\": [\"%s\"], \"ps\": [\"%s\"]}}"
                .formatted(output.readLine(), output.readLine()));
  }

  @AfterAll
  static void stop() throws InterruptedException {
    server.destroyForcibly().waitFor();
  }

  @Test
  void twoRunsInTurnUseTheEngineAndTheSecondRunsEditedCode() throws Exception {
    assertThat(gradientAtThree("x.mul(x)"))
        .isEqualTo(List.of(6f, "paceline-permanent", "paceline-session"));
    assertThat(gradientAtThree("x.mul(x).mul(x)"))
        .isEqualTo(List.of(27f, "paceline-permanent", "paceline-session"));
  }

  @Test
  void aTorchScriptModuleTrainsWhereItsFileCannotBeSeen() throws IOException {
    Path file = Files.copy(Scripts.file("dropout"), folder.resolve("module.pt"));
    DjlModel model = DjlModel.torchScript(file, Loss::softmaxCrossEntropyLoss);
    Files.delete(file);
    Dataset data = Dataset.of(Scripts.BATCH).batch(3);
    try (var strategy = ParameterServerStrategy.connect(cluster)) {
      Trainer trainer = Trainer.of(model, strategy).optimizer(Optimizer.adam(0.03));
      double before = trainer.evaluate(data).loss();
      trainer.fit(data, 20);

      assertThat(trainer.evaluate(data).loss()).isLessThan(before);
      assertThat(trainer.weights().get("body.1.num_batches_tracked").longValue()).isEqualTo(40);
    }
  }

  private Object gradientAtThree(String expression) throws Exception {
    Path classes =
        compile(
            "Job",
            """
            import ai.djl.ndarray.*;
            import dev.paceline.remote.RemoteSupplier;
            public class Job implements java.util.function.Supplier<RemoteSupplier<?>> {
              public RemoteSupplier<?> get() {
                return () -> {
                  try (var manager = NDManager.newBaseManager();
                       var collector = manager.getEngine().newGradientCollector()) {
                    NDArray x = manager.create(3f);
                    x.setRequiresGradient(true);
                    collector.backward(%s);
                    return java.util.List.of(
                        x.getGradient().getFloat(),
                        x.getClass().getClassLoader().getName(),
                        Job.class.getClassLoader().getName());
                  }
                };
              }
            }
            """
                .formatted(expression));
    try (var loader =
            new URLClassLoader(new URL[] {classes.toUri().toURL()}, getClass().getClassLoader());
        var strategy = ParameterServerStrategy.connect(cluster)) {
      var job = (Supplier<?>) loader.loadClass("Job").getConstructor().newInstance();
      return strategy.coordinator().schedule((RemoteSupplier<?>) job.get()).fetch();
    }
  }

  private static Process startServer() throws IOException {
    String coreAlone =
        Stream.of(CLASS_PATH.split(File.pathSeparator, -1))
            .filter(entry -> !entry.isEmpty() && !NOT_CORE.matcher(entry).find())
            .collect(Collectors.joining(File.pathSeparator));
    var builder =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "--enable-native-access=ALL-UNNAMED",
                "--sun-misc-unsafe-memory-access=allow",
                "-cp",
                compile("Server", SERVER) + File.pathSeparator + coreAlone,
                "Server")
            .redirectError(folder.resolve("server.log").toFile());
    builder.environment().put("DJL_OFFLINE", "true");
    builder.environment().put("OPT_OUT_TRACKING", "true");
    return builder.start();
  }

  private static Path compile(String name, String source) throws IOException {
    Path classes = Files.createTempDirectory(folder, name);
    Path file = Files.writeString(classes.resolve(name + ".java"), source);
    int status =
        ToolProvider.getSystemJavaCompiler()
            .run(null, null, null, "-proc:none", "-cp", CLASS_PATH, file.toString());
    assertThat(status).isZero();
    return classes;
  }
}
