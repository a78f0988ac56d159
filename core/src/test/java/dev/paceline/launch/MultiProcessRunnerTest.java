package dev.paceline.launch;

import static dev.paceline.cluster.TaskId.chief;
import static dev.paceline.cluster.TaskId.ps;
import static dev.paceline.cluster.TaskId.worker;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;
import static org.assertj.core.api.Assertions.catchThrowableOfType;
import static org.assertj.core.api.Assertions.entry;
import static org.awaitility.Awaitility.await;

import dev.paceline.cluster.ClusterSpec;
import dev.paceline.cluster.TaskId;
import dev.paceline.cluster.TfConfig;
import dev.paceline.error.DeadlineExceededException;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.FunctionFailedException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.NotFoundException;
import dev.paceline.error.UnavailableException;
import dev.paceline.rendezvous.Rendezvous;
import dev.paceline.tensor.Tensor;
import dev.paceline.testing.Processes;
import java.io.IOException;
import java.io.Serializable;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import org.junit.jupiter.api.Test;

class MultiProcessRunnerTest {
  private static final Duration PATIENCE = Duration.ofMinutes(2);
  private static final TaskId EVALUATOR = new TaskId(TaskId.EVALUATOR, 0);

  private record Seen(TaskId task, ClusterSpec cluster, long pid, Tensor tensor, String variable)
      implements Serializable {}

  private static final class HoldsAThread extends RuntimeException {
    @SuppressWarnings("unused") // It is here to make the exception unserializable.
    final Thread thread = Thread.currentThread();

    HoldsAThread() {
      super("cannot travel");
    }
  }

  private static MultiProcessRunner.Builder builder() {
    return MultiProcessRunner.builder();
  }

  /** Blocks until the process is ended from outside. */
  private static int hang() throws InterruptedException {
    Thread.currentThread().join();
    return -1;
  }

  private static void awaitLine(MultiProcessRunner<?> runner, TaskId task, String line) {
    await().atMost(PATIENCE).until(() -> runner.output(task).contains(line));
  }

  @Test
  void runsEachTaskInItsOwnProcessAndReturnsValuesAndOutput() {
    Tensor captured = Tensor.of(new float[] {1, 2});
    List<String> streamed = new CopyOnWriteArrayList<>();
    var options = builder().chief().workers(1).parameterServers(1).evaluator();
    options
        .environment("GREETING", "hello")
        .output((task, line) -> streamed.add("[" + task + "] " + line));
    try (var runner =
        options.start(
            task -> {
              System.out.println("out of " + task.id());
              System.err.println("err of " + task.id());
              assertThat(TfConfig.fromEnvironment().task()).contains(task.id());
              long pid = ProcessHandle.current().pid();
              return new Seen(task.id(), task.cluster(), pid, captured, System.getenv("GREETING"));
            })) {
      var result = runner.join(PATIENCE);

      assertThat(result.values()).containsOnlyKeys(chief(), worker(0), ps(0), EVALUATOR);
      assertThat(result.values().values()).extracting(Seen::pid).doesNotHaveDuplicates();
      for (TaskId task : runner.cluster().tasks()) {
        Seen seen = result.values().get(task);
        assertThat(seen).isEqualTo(new Seen(task, runner.cluster(), seen.pid(), captured, "hello"));
        assertThat(result.output().get(task)).contains("out of " + task, "err of " + task);
        assertThat(streamed).contains("[%s] out of %s".formatted(task, task));
        assertThat(runner.exitCode(task)).hasValue(0);
      }
    }
  }

  @Test
  void rethrowsWhatTasksThrowAndReportsUnexpectedExits() {
    try (var runner =
        builder()
            .workers(5)
            .start(
                task ->
                    switch (task.id().index()) {
                      case 0 -> throw new IOException("disk on fire");
                      case 1 -> throw new NotFoundException("no such table");
                      case 2 -> throw new HoldsAThread();
                      case 3 -> Thread.currentThread();
                      default -> {
                        System.exit(42);
                        yield null;
                      }
                    })) {
      assertThatExceptionOfType(FunctionFailedException.class)
          .isThrownBy(() -> runner.await(worker(0), PATIENCE))
          .withMessage("worker:0 failed: java.io.IOException: disk on fire")
          .withCauseExactlyInstanceOf(IOException.class)
          .satisfies(e -> assertThat(e.task()).contains(worker(0)));
      assertThatExceptionOfType(NotFoundException.class)
          .isThrownBy(() -> runner.await(worker(1), PATIENCE))
          .withMessage("worker:1 failed: no such table");
      assertThatExceptionOfType(FunctionFailedException.class)
          .isThrownBy(() -> runner.await(worker(2), PATIENCE))
          .withMessageContaining("HoldsAThread: cannot travel");
      assertThatExceptionOfType(InvalidArgumentException.class)
          .isThrownBy(() -> runner.await(worker(3), PATIENCE))
          .withMessageContaining("Thread");
      assertThatExceptionOfType(UnavailableException.class)
          .isThrownBy(() -> runner.await(worker(4), PATIENCE))
          .withMessage("worker:4 exited with 42");
      assertThatExceptionOfType(RuntimeException.class)
          .isThrownBy(() -> runner.join(PATIENCE))
          .satisfies(first -> assertThat(first.getSuppressed()).hasSize(4));
    }
  }

  @Test
  void aJoinThatTimesOutQuotesTheOutputAndCloseEndsEvenAFrozenTask() {
    long pid;
    try (var runner =
        builder()
            .workers(1)
            .start(
                _ -> {
                  System.out.println("still thinking");
                  return hang();
                })) {
      awaitLine(runner, worker(0), "still thinking");
      assertThatExceptionOfType(DeadlineExceededException.class)
          .isThrownBy(() -> runner.join(Duration.ofMillis(50)))
          .withMessageContainingAll(
              "[worker:0] did not end within 50 ms", "[worker:0] still thinking");

      pid = runner.pid(worker(0)).orElseThrow();
      runner.freeze(worker(0));
      assertThat(Processes.isStopped(pid)).isTrue();
      runner.thaw(worker(0));
      await().atMost(PATIENCE).until(() -> !Processes.isStopped(pid));
      assertThat(runner.isRunning(worker(0))).isTrue();
      runner.freeze(worker(0));
    }
    assertThat(Processes.isGone(pid)).isTrue();
  }

  @Test
  void tasksCanBeEndedStartedAgainAndAdded() {
    try (var runner =
        builder()
            .workers(2)
            .deferred(worker(1))
            .start(
                task -> {
                  System.out.println("pid " + ProcessHandle.current().pid());
                  return task.id().index() == 0 ? hang() : task.cluster().tasks().size();
                })) {
      assertThat(runner.isRunning(worker(1))).isFalse();
      long first = runner.pid(worker(0)).orElseThrow();
      awaitLine(runner, worker(0), "pid " + first);

      runner.terminate(worker(0));
      assertThat(runner.join(PATIENCE).values()).isEmpty();
      assertThat(runner.exitCode(worker(0))).hasValue(143);
      assertThat(runner.pid(worker(0))).isEmpty();
      assertThatExceptionOfType(FailedPreconditionException.class)
          .isThrownBy(() -> runner.kill(worker(0)))
          .withMessage("cannot kill worker:0: it has no process");

      runner.start(worker(0));
      long second = runner.pid(worker(0)).orElseThrow();
      assertThatExceptionOfType(FailedPreconditionException.class)
          .isThrownBy(() -> runner.start(worker(0)));
      runner.restart(worker(0));
      assertThat(Processes.isGone(second)).isTrue();
      assertThat(runner.pid(worker(0)).orElseThrow()).isNotIn(first, second);
      runner.kill(worker(0));
      assertThat(runner.exitCode(worker(0))).hasValue(137);

      runner.start(worker(1), _ -> 99);
      assertThat(runner.add(TaskId.WORKER)).isEqualTo(worker(2));
      assertThat(runner.join(PATIENCE).values())
          .containsExactly(entry(worker(1), 99), entry(worker(2), 3));
    }
  }

  @Test
  void sharedStateOutlivesAutomaticRestarts() {
    try (var runner =
        builder()
            .workers(2)
            .restartAutomatically(3)
            .start(
                task -> {
                  SharedState shared = task.shared();
                  long life = shared.increment("lives of " + task.id());
                  shared.map("lives", Long.class).put(task.id() + "/" + life, life);
                  shared.barrier("first meeting", PATIENCE);
                  if (life == 1 && task.id().index() == 0) {
                    throw new InvalidArgumentException("the first life fails");
                  }
                  shared.await("go", PATIENCE);
                  return shared.map("gifts", Tensor.class).await("for all", PATIENCE).longValue()
                      + life;
                })) {
      SharedState shared = runner.shared();
      shared.barrier("first meeting", PATIENCE);
      runner.terminate(worker(1));
      shared.awaitCount("lives of worker:0", 2, PATIENCE);
      shared.awaitCount("lives of worker:1", 2, PATIENCE);
      shared.map("gifts", Tensor.class).put("for all", Tensor.scalar(40L));
      assertThat(shared.isSet("go")).isFalse();
      shared.set("go");

      assertThat(runner.join(PATIENCE).values().values()).containsExactly(42L, 42L);
      assertThat(shared.map("lives", Long.class).toMap())
          .containsOnlyKeys("worker:0/1", "worker:0/2", "worker:1/1", "worker:1/2");
    }
  }

  @Test
  void sharedWaitsSayWhatTheyLack() {
    try (var runner = builder().workers(1).deferred(worker(0)).start(_ -> 0)) {
      SharedState shared = runner.shared();
      Duration brief = Duration.ofMillis(10);
      shared.set("ready/set");
      shared.increment("laps");
      var words = shared.map("words", String.class);
      words.put("one", "uno");
      words.put("on", "en");
      words.remove("on");

      assertThat(words.get("one")).contains("uno");
      assertThat(late(() -> words.await("on", brief)))
          .isEqualTo("the map 'words' got no key 'on' within 10 ms");
      assertThat(late(() -> shared.await("ready", brief)))
          .isEqualTo("the event 'ready' was not set within 10 ms");
      assertThat(late(() -> shared.awaitCount("laps", 2, brief)))
          .isEqualTo("the counter 'laps' reached 1, not 2, within 10 ms");
      assertThat(late(() -> shared.barrier("start", brief)))
          .isEqualTo("[worker:0] did not reach the barrier 'start' within 10 ms");
      assertThatExceptionOfType(InvalidArgumentException.class)
          .isThrownBy(() -> shared.map("words", Long.class).get("one"));
    }
  }

  private static String late(Runnable wait) {
    return catchThrowableOfType(DeadlineExceededException.class, wait::run).getMessage();
  }

  @Test
  void restartsAreCapped() {
    try (var runner =
        builder()
            .workers(1)
            .restartAutomatically(2)
            .start(
                _ -> {
                  System.out.println("alive");
                  Runtime.getRuntime().halt(2);
                  return null;
                })) {
      assertThatExceptionOfType(UnavailableException.class)
          .isThrownBy(() -> runner.join(PATIENCE))
          .withMessage("worker:0 exited with 2");
      assertThat(runner.output(worker(0))).filteredOn("alive"::equals).hasSize(3);
    }
  }

  @Test
  void onceTheChiefHasSucceededFailuresAreReportedAndNotRestarted() {
    try (var runner =
        builder()
            .chief()
            .workers(1)
            .restartAutomatically(5)
            .start(
                task -> {
                  if (task.id().equals(chief())) {
                    return System.getenv(Rendezvous.ADDRESS_VARIABLE);
                  }
                  task.shared().increment("lives");
                  task.shared().await("chief is gone", PATIENCE);
                  throw new IllegalStateException("too late");
                })) {
      assertThat(runner.await(chief(), PATIENCE)).startsWith("127.0.0.1:");
      runner.shared().set("chief is gone");

      assertThatExceptionOfType(FunctionFailedException.class)
          .isThrownBy(() -> runner.join(PATIENCE))
          .withMessageContainingAll("worker:0", "too late");
      assertThat(runner.shared().count("lives")).isEqualTo(1);
    }
  }

  @Test
  void aJobCanEndWithItsChief() {
    try (var runner =
        builder()
            .chief()
            .parameterServers(1)
            .restartAutomatically(5)
            .endWithChief()
            .rendezvousInChief()
            .start(
                task ->
                    task.id().equals(chief())
                        ? System.getenv(Rendezvous.ADDRESS_VARIABLE).length()
                        : hang())) {
      assertThat(runner.join(PATIENCE).values()).containsExactly(entry(chief(), 0));
      assertThat(runner.exitCode(ps(0))).hasValue(137);
    }
  }

  @Test
  void refusesWhatItCannotRunBeforeAnyProcessStarts() {
    Thread unshippable = Thread.currentThread();
    assertThatExceptionOfType(InvalidArgumentException.class)
        .isThrownBy(() -> builder().workers(1).start(_ -> unshippable.getName()))
        .withMessageContaining("Thread");
    assertThatExceptionOfType(InvalidArgumentException.class)
        .isThrownBy(() -> builder().start(_ -> 0))
        .withMessageContaining("needs a chief or at least one worker");
    assertThatExceptionOfType(InvalidArgumentException.class)
        .isThrownBy(() -> builder().workers(1).deferred(worker(1)).start(_ -> 0))
        .withMessageContaining("worker:1");
  }
}
