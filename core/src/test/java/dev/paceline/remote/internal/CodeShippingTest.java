package dev.paceline.remote.internal;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import dev.paceline.error.CancelledException;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.NotFoundException;
import dev.paceline.error.UnavailableException;
import dev.paceline.remote.RemoteSupplier;
import dev.paceline.remote.internal.wire.CodeRequest;
import java.lang.ref.WeakReference;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class CodeShippingTest {
  @TempDir static Path folder;

  private static Path first;
  private static Path edited;

  private final CodeHost host = new CodeHost(folder.resolve("cache"));

  @BeforeAll
  static void compile() throws Exception {
    first = version("int a", "1");
    edited = version("long b", "2");
  }

  private static Path version(String component, String value) throws Exception {
    return Project.withMain(folder, "return captured == null ? new Out(%s) : 0;".formatted(value))
        .source("Out", "record Out(%s) {}".formatted(component))
        .compile();
  }

  @Test
  void aSecondRunWithEditedCodeRunsTheNewCode() throws Exception {
    var run = new Run(host, first);
    Object result = run.main();

    assertThat(result).hasToString("Out[a=1]");
    assertThat(result.getClass().getClassLoader()).isSameAs(run.application);
    assertThat(run.session.loadClass("Main").getClassLoader()).isSameAs(run.session);
    assertThat(new Run(host, edited).main()).hasToString("Out[b=2]");
  }

  @Test
  void theSameClassPathOnBothSidesCostsOneQuestionAndOpensNoJar() throws Exception {
    var run =
        new Run(host)
            .editingInventory(
                inventory -> {
                  assertThat(inventory.getJarsList()).isEmpty();
                  return inventory;
                });

    assertThat(run.call((RemoteSupplier<Integer>) () -> 1)).isEqualTo(1);
    assertThat(run.call((RemoteSupplier<Integer>) () -> 2)).isEqualTo(2);
    assertThat(run.requests).singleElement().matches(CodeRequest::hasSurvey);
  }

  @Test
  void resourcesAndServicesComeFromJarsThatAManifestNames() throws Exception {
    byte[] vocabulary = new byte[3 << 20];
    new Random(1).nextBytes(vocabulary);
    Path library =
        provider(new Project(folder), "Red").resource("words/a b.bin", vocabulary).jar("lib.jar");
    String body =
        """
        var names = new ArrayList<String>();
        ServiceLoader.load(Runnable.class).forEach(each -> names.add(each.getClass().getName()));
        try (var in = Main.class.getResourceAsStream("/words/a b.bin")) {
          int hash = Arrays.hashCode(in.readAllBytes());
          return List.of(names, hash, Main.class.getResource("/absent") == null);
        }
        """;
    var run =
        new Run(host, provider(Project.withMain(folder, body), "Blue").jar("app.jar", library));

    assertThat(run.main())
        .isEqualTo(List.of(List.of("Blue", "Red"), Arrays.hashCode(vocabulary), true));
    long questions = run.count(CodeRequest.KindCase.LOCATE);
    run.main();
    assertThat(run.count(CodeRequest.KindCase.LOCATE)).isEqualTo(questions);
  }

  private static Project provider(Project project, String name) throws Exception {
    return project
        .source(
            name, "public class %s implements Runnable { public void run() {} }".formatted(name))
        .resource("META-INF/services/java.lang.Runnable", name.getBytes(UTF_8));
  }

  @Test
  void aResourceThatBothSidesHaveIsListedOnce() throws Exception {
    for (String name : List.of("org/slf4j/Logger.class", "dev/paceline/tensor/Tensor.class")) {
      assertThat(new Run(host).session.resources(name)).hasSize(1);
    }
  }

  @Test
  void theTasksOwnCopyWinsAndADifferentLayoutIsAClearError() throws Exception {
    var stale = new CodeHost(folder.resolve("cache"), Project.loader(first));
    var run = new Run(stale, edited);
    Object out = new Run(host, edited).main();
    RemoteSupplier<Object> plain = () -> out;
    List<Object> mutable = new ArrayList<>(List.of(out));

    for (Object function : List.of(plain, (RemoteSupplier<Object>) () -> mutable)) {
      assertThatThrownBy(() -> run.call(function))
          .isInstanceOf(FailedPreconditionException.class)
          .hasMessageContaining("class Out is not the one that the sender has");
    }
    assertThat(run.count(CodeRequest.KindCase.LOCATE)).isZero();
  }

  @Test
  void anotherVersionOfPacelineIsRefused() throws Exception {
    var run = new Run(host, first).editingInventory(it -> it.setPacelineVersion("9.9"));

    assertThat(Version.CURRENT).matches("\\d+\\.\\d+\\..*");
    assertThatThrownBy(run::main)
        .isInstanceOf(FailedPreconditionException.class)
        .hasMessageContaining("client runs Paceline 9.9 and this task runs " + Version.CURRENT);
  }

  @Test
  void aLostClientIsUnavailableAndAMissingClassIsNotFound() throws Exception {
    var lost = new Run(host, first);
    lost.transport =
        (request, answer) -> {
          if (request.hasLocate()) {
            throw new UnavailableException("the client is gone");
          }
          return answer;
        };
    Payload orphan = Codec.encode(new ArrayList<>(List.of(new Run(host, first).main())));

    assertThatThrownBy(lost::main).isInstanceOf(UnavailableException.class);
    assertThatThrownBy(() -> Codec.decode(orphan, new Run(host).session, value -> value))
        .isInstanceOf(NotFoundException.class)
        .hasMessageContaining("class Out");
  }

  @Test
  void anInterruptDoesNotFailTheLoadingOfAClass() throws Exception {
    var run = new Run(host, first);
    var fired = new AtomicBoolean();
    run.transport =
        (request, answer) -> {
          if (request.hasLocate() && !fired.getAndSet(true)) {
            Thread.currentThread().interrupt();
            throw new CancelledException("interrupted");
          }
          return answer;
        };

    Object result = run.main();

    assertThat(Thread.interrupted()).isTrue();
    assertThat(result).hasToString("Out[a=1]");
  }

  @Test
  void aFinishedSessionsLoaderIsFreed() throws Exception {
    var run = new Run(host, first);
    run.main();
    var loader = new WeakReference<>(run.session);
    run = null;

    await()
        .until(
            () -> {
              System.gc();
              return loader.refersTo(null);
            });
  }

  @Test
  void withoutDebuggingInformationAVariableIsNamedByPosition() {
    assertThatThrownBy(() -> new Run(host, first).main(new Object()))
        .isInstanceOf(InvalidArgumentException.class)
        .hasMessageContaining("captured variable #1");
  }

  @Test
  void aSingleSourceFileAndItsNeighbourAreShipped() throws Exception {
    Path sources = Files.createDirectory(folder.resolve("sources"));
    Files.writeString(sources.resolve("Helper.java"), "class Helper { static int two = 2; }");
    Files.writeString(
        sources.resolve("Script.java"),
        """
        import dev.paceline.remote.*;
        import dev.paceline.remote.internal.*;
        void main() throws Exception {
          var source = new CodeSource(getClass().getClassLoader());
          ClassLoader session = new CodeHost(Path.of("unused")).open(source::answer);
          RemoteSupplier<String> function =
              () -> Helper.two + " in " + Helper.class.getClassLoader().getName();
          IO.println(((RemoteSupplier<?>) Codec.decode(Codec.encode(function), session, o -> o)).get());
        }
        """);

    Process java =
        new ProcessBuilder(
                Path.of(System.getProperty("java.home"), "bin", "java").toString(),
                "-XX:TieredStopAtLevel=1",
                "-cp",
                System.getProperty("java.class.path"),
                sources.resolve("Script.java").toString())
            .redirectErrorStream(true)
            .start();

    assertThat(new String(java.getInputStream().readAllBytes(), UTF_8))
        .contains("2 in paceline-session");
    assertThat(java.waitFor()).isZero();
  }
}
