package dev.paceline.remote.internal;

import static dev.paceline.remote.internal.wire.CodeRequest.KindCase.JAR_RANGE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.google.protobuf.ByteString;
import dev.paceline.error.DataLossException;
import dev.paceline.error.FailedPreconditionException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.stream.Stream;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/**
 * A library in three jars, as engines come: its native methods, a helper that they need, and a
 * native file that no class refers to. It loads a real library, which the JVM allows one loader.
 */
class NativeJarsTest {
  private static final String LIBRARY = System.mapLibraryName("syslookup");

  @TempDir static Path folder;

  private static Path helper;
  private static Path otherHelper;
  private static Path engine;
  private static Path natives;
  private static Path otherNatives;
  private static Path first;
  private static Path edited;

  @TempDir Path scratch;

  @BeforeAll
  static void build() throws IOException {
    helper = helper(1);
    otherHelper = helper(2);
    natives = natives(1);
    otherNatives = natives(2);
    // Its manifest names no helper, so that each run can choose one.
    var project =
        new Project(folder)
            .source(
                "Engine",
                """
                import java.nio.file.*;
                public class Engine {
                  static native void compute();
                  public static int start(String folder) throws Exception {
                    Path file = Path.of(folder, "%1$s");
                    if (!Files.exists(file)) {
                      Files.copy(Engine.class.getResourceAsStream("/lib/%1$s"), file);
                    }
                    System.load(file.toString());
                    return Helper.version();
                  }
                }
                """
                    .formatted(LIBRARY));
    project.compile(helper);
    engine = project.packaged("engine.jar");
    first = application("first");
    edited = application("edited");
  }

  private static Path helper(int version) throws IOException {
    String source =
        "public class Helper { public static int version() { return " + version + "; } }";
    return new Project(folder).source("Helper", source).jar("helper-" + version + ".jar");
  }

  private static Path natives(int version) throws IOException {
    byte[] large = new byte[ClientJar.RANGE_BYTES * 2];
    new Random(version).nextBytes(large);
    Path real = Path.of(System.getProperty("sun.boot.library.path"), LIBRARY);
    return new Project(folder)
        .resource("lib/" + LIBRARY, Files.readAllBytes(real))
        .resource("lib/libmaths.so.1", large)
        .jar("natives-" + version + ".jar");
  }

  private static Path application(String name) throws IOException {
    String body =
        "return captured == null ? \"idle\" : \"" + name + " \" + Engine.start((String) captured);";
    // Every class file has the word "Code" in it, which is no reference to this class.
    var project = Project.withMain(folder, body).source("Code", "class Code {}");
    project.compile(engine);
    return project.packaged("app.jar");
  }

  @Test
  void twoRunsShareTheLibraryWhileTheApplicationReloads() throws Exception {
    CodeHost host = host();
    Run one = new Run(host, first, engine, helper, natives).fromAnotherMachine();
    Run two = new Run(host, edited, engine, helper, natives).fromAnotherMachine();

    assertThat(start(one)).isEqualTo("first 1");
    assertThat(start(two)).isEqualTo("edited 1");
    assertThat(cached()).hasSize(3);
    assertThat(two.count(JAR_RANGE)).isZero();
    assertThat(two.session.loadClass("Helper")).isSameAs(one.session.loadClass("Helper"));
    assertThat(two.session.resources("lib/" + LIBRARY))
        .singleElement()
        .asString()
        .contains(scratch.getFileName() + "/cache/");
  }

  @Test
  void nothingIsCopiedIfItIsUnusedOrTheTaskCanReadIt() throws Exception {
    Run idle = new Run(host(), first, engine, helper, natives).fromAnotherMachine();
    Run local = new Run(host(), first, engine, helper, natives);

    assertThat(idle.main()).isEqualTo("idle");
    assertThat(start(local)).isEqualTo("first 1");
    assertThat(scratch.resolve("cache")).doesNotExist();
  }

  @Test
  void anotherVersionThanThePermanentOneIsRefusedAndHarmsNothing() throws Exception {
    CodeHost host = host();
    start(new Run(host, first, engine, helper, natives));

    assertThatThrownBy(() -> start(new Run(host, first, engine, otherHelper, natives)))
        .isInstanceOf(FailedPreconditionException.class)
        .hasMessageContainingAll("helper-2.jar", "helper-1.jar", "restart this task");
    assertThatThrownBy(() -> start(new Run(host, first, engine, helper, otherNatives)))
        .isInstanceOf(FailedPreconditionException.class)
        .hasMessageContainingAll("natives-2.jar", "natives-1.jar");
    assertThat(start(new Run(host, edited, engine, helper, natives))).isEqualTo("edited 1");
  }

  @Test
  void aRunWithoutTheLibraryKeepsItsOwnVersionOfAHelper() throws Exception {
    CodeHost host = host();
    start(new Run(host, first, engine, helper, natives));
    Run plain = new Run(host, first, otherHelper);
    plain.main();

    assertThat(plain.session.loadClass("Helper").getMethod("version").invoke(null)).isEqualTo(2);
  }

  @Test
  void anotherVersionThanTheTasksOwnIsRefused() throws Exception {
    var host = new CodeHost(scratch.resolve("cache"), Project.loader(engine, helper, natives));
    Run same = new Run(host, first, engine, helper, natives).fromAnotherMachine();

    assertThat(start(same)).isEqualTo("first 1");
    assertThat(same.count(JAR_RANGE)).isZero();
    assertThatThrownBy(() -> start(new Run(host, first, engine, helper, otherNatives)))
        .isInstanceOf(FailedPreconditionException.class)
        .hasMessageContainingAll("natives-2.jar", "natives-1.jar", "this task's class path");
  }

  @Test
  void serversShareAFolderAndReplaceADamagedFile() throws Exception {
    List<Callable<Class<?>>> servers = new ArrayList<>();
    for (int i = 0; i < 4; i++) {
      Run run = remoteRun();
      servers.add(() -> run.session.loadClass("Engine"));
    }
    try (var threads = Executors.newCachedThreadPool()) {
      for (var loaded : threads.invokeAll(servers)) {
        assertThat(loaded.get().getName()).isEqualTo("Engine");
      }
    }
    assertThat(cached()).hasSize(3);

    Path victim = cached().stream().filter(f -> f.toFile().length() < 1 << 20).findAny().get();
    Files.write(victim, new byte[(int) Files.size(victim)]);
    Run later = remoteRun();

    assertThat(start(later)).isEqualTo("first 1");
    assertThat(later.count(JAR_RANGE)).isOne();
  }

  @Test
  void aJarThatArrivesDamagedIsNotKept() throws Exception {
    Run run = remoteRun();
    var honest = run.transport;
    run.transport =
        (request, answer) ->
            request.hasJarRange()
                ? Payload.of(ByteString.copyFrom(new byte[(int) answer.size()]))
                : honest.apply(request, answer);

    assertThatThrownBy(() -> start(run)).isInstanceOf(DataLossException.class);
    assertThat(cached()).isEmpty();
  }

  private Run remoteRun() throws IOException {
    Run run = new Run(host(), first, engine, helper, natives).fromAnotherMachine();
    run.source.include(run.application);
    return run;
  }

  private CodeHost host() {
    return new CodeHost(scratch.resolve("cache"));
  }

  private Object start(Run run) throws Exception {
    return run.main(scratch.toString());
  }

  private List<Path> cached() throws IOException {
    try (Stream<Path> files = Files.list(scratch.resolve("cache"))) {
      return files.toList();
    }
  }
}
