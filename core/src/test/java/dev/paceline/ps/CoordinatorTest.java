package dev.paceline.ps;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.catchThrowable;
import static org.awaitility.Awaitility.await;

import dev.paceline.cluster.TaskId;
import dev.paceline.error.CancelledException;
import dev.paceline.error.DeadlineExceededException;
import dev.paceline.error.FunctionFailedException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.launch.LocalCluster;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.Parameter;
import org.junit.jupiter.params.ParameterizedClass;
import org.junit.jupiter.params.provider.EnumSource;

/** Scheduling, errors and cancellation, which hold whatever the queue's bound and the start. */
@ParameterizedClass
@EnumSource(CoordinatorTest.Setup.class)
class CoordinatorTest {
  enum Setup {
    DEFAULT,
    QUEUE_OF_TWO,
    STAGGERED
  }

  record Summary(String name, List<Tensor> parts, Map<String, Integer> counts) {}

  private static LocalCluster cluster;

  @Parameter Setup setup;
  @TempDir Path folder;
  private ParameterServerStrategy strategy;
  private ClusterCoordinator coordinator;

  @BeforeAll
  static void startCluster() {
    cluster = LocalCluster.workers(2).parameterServers(2).start();
  }

  @AfterAll
  static void stopCluster() {
    cluster.close();
  }

  @BeforeEach
  void connect() {
    connect(UnaryOperator.identity());
  }

  private void connect(UnaryOperator<ParameterServerStrategy.Builder> options) {
    ParameterServerStrategy.Builder builder =
        ParameterServerStrategy.builder(cluster.resolver()).cancelTimeout(Signal.PATIENCE);
    switch (setup) {
      case DEFAULT -> {}
      case QUEUE_OF_TWO -> builder.queueCapacity(2);
      case STAGGERED -> builder.staggerWorkers(Duration.ofHours(1), Duration.ofMillis(100));
    }
    strategy = options.apply(builder).connect();
    coordinator = strategy.coordinator();
  }

  @AfterEach
  void close() {
    strategy.close();
  }

  @Test
  void scheduleReturnsAtOnceAndNestedResultsComeBackWhole() {
    Signal go = Signal.in(folder, "go");
    RemoteValue<Summary> value =
        coordinator.schedule(
            () -> {
              go.block();
              return new Summary("s", List.of(Tensor.ones(2, 2)), Map.of("n", 3));
            });

    assertThatThrownBy(() -> value.fetch(Duration.ofMillis(1)))
        .isInstanceOf(DeadlineExceededException.class);
    assertThat(coordinator.done()).isFalse();
    go.raise();
    assertThat(value.fetch())
        .isEqualTo(new Summary("s", List.of(Tensor.ones(2, 2)), Map.of("n", 3)));
    assertThat(value.toCompletionStage().toCompletableFuture().join().name()).isEqualTo("s");
    assertThat(strategy.coordinator()).isSameAs(coordinator);
  }

  @Test
  void aListOrMapOfValuesIsFetchedInOneCall() {
    RemoteValue<Integer> one = coordinator.schedule(() -> 1);
    RemoteValue<Integer> two = coordinator.schedule(() -> 2);

    assertThat(coordinator.<Integer>fetch(List.of(two, one))).containsExactly(2, 1);
    assertThat(coordinator.<String, Integer>fetch(Map.of("a", one, "b", two)))
        .isEqualTo(Map.of("a", 1, "b", 2));
  }

  @Test
  void joinCanBeCalledAgainAndAgain() {
    coordinator.join();
    coordinator.join();
    assertThat(coordinator.done()).isTrue();

    Variable total = strategy.variable("total", Tensor.scalar(0L));
    for (long expected : new long[] {10, 20}) {
      for (int i = 0; i < 5; i++) {
        coordinator.schedule(() -> total.assignAdd(2));
      }
      coordinator.join();
      assertThat(coordinator.done()).isTrue();
      assertThat(total.read().longValue()).isEqualTo(expected);
    }
  }

  @Test
  void tenThreadsSchedulingAtOnceLoseNothing() throws Exception {
    Variable total = strategy.variable("total", Tensor.scalar(0L));
    Callable<List<Integer>> scheduleAndFetch =
        () -> {
          List<RemoteValue<Integer>> values = new ArrayList<>();
          for (int i = 0; i < 20; i++) {
            int number = i;
            values.add(
                coordinator.schedule(
                    () -> {
                      total.assignAdd(1);
                      return number;
                    }));
          }
          return coordinator.fetch(values);
        };
    try (ExecutorService threads = Executors.newFixedThreadPool(10)) {
      for (Future<List<Integer>> each :
          threads.invokeAll(Collections.nCopies(10, scheduleAndFetch))) {
        assertThat(each.get()).isEqualTo(IntStream.range(0, 20).boxed().toList());
      }
    }
    assertThat(total.read().longValue()).isEqualTo(200);
  }

  @Test
  void theFirstErrorIsThrownOnceByWhicheverCallComesNext() {
    Signal ran = Signal.in(folder, "ran");
    List<Runnable> calls =
        List.of(
            coordinator::join, coordinator::done, () -> coordinator.schedule(() -> ran.raise()));
    for (Runnable call : calls) {
      RemoteValue<Integer> failing = coordinator.schedule(() -> fail("boom"));

      assertThatThrownBy(failing::fetch).hasRootCauseMessage("boom");
      assertThatThrownBy(call::run)
          .isInstanceOf(FunctionFailedException.class)
          .hasRootCauseMessage("boom");
      assertThat(coordinator.schedule(() -> 7).fetch()).isEqualTo(7);
      coordinator.join();
    }
    assertThat(ran.isRaised()).as("the closure of the schedule that threw").isFalse();
  }

  @Test
  void anErrorNamesItsWorkerAndKeepsTheRemoteCause() {
    Throwable thrown = catchThrowable(coordinator.schedule(() -> fail("boom"))::fetch);

    assertThat(((FunctionFailedException) thrown).task().orElseThrow().job())
        .isEqualTo(TaskId.WORKER);
    assertThat(thrown.getCause()).isInstanceOf(IllegalStateException.class);
    assertThat(thrown.getCause().getStackTrace()[0].getMethodName()).isEqualTo("fail");
  }

  @Test
  void anErrorCancelsRunningAndQueuedClosuresAndIsNotMaskedByThat() {
    Signal started = Signal.in(folder, "started");
    Signal never = Signal.in(folder, "never");
    Signal go = Signal.in(folder, "go");
    RemoteValue<Void> running =
        coordinator.schedule(
            () -> {
              started.raise();
              try {
                never.block();
              } catch (InterruptedException e) {
                throw new IllegalArgumentException("caused by the cancellation", e);
              }
            });
    started.expect();
    RemoteValue<Integer> failing = failOn(go);
    RemoteValue<Integer> queued = coordinator.schedule(() -> 1);
    go.raise();

    assertThatThrownBy(coordinator::join).hasRootCauseMessage("boom");
    assertThat(List.of(running, failing, queued)).allMatch(RemoteValue::isDone);
    assertThatThrownBy(failing::fetch).isInstanceOf(FunctionFailedException.class);
    for (RemoteValue<?> cancelled : List.of(running, queued)) {
      assertThatThrownBy(cancelled::fetch)
          .isInstanceOf(CancelledException.class)
          .hasMessageContaining("scheduled again");
    }
  }

  @Test
  void aClosureThatFailsDuringTheCancellationKeepsItsOwnErrorAndJoinWaitsForIt() {
    Signal started = Signal.in(folder, "started");
    Signal ended = Signal.in(folder, "ended");
    Signal never = Signal.in(folder, "never");
    RemoteValue<Integer> second =
        coordinator.schedule(
            () -> {
              started.raise();
              try {
                never.block();
              } catch (InterruptedException _) {
                Thread.sleep(100); // Slow to wind down.
              }
              ended.raise();
              return fail("my own");
            });
    started.expect();
    failOn(started);

    assertThatThrownBy(coordinator::join).hasRootCauseMessage("boom");
    assertThat(ended.isRaised()).isTrue();
    assertThatThrownBy(second::fetch)
        .isInstanceOf(FunctionFailedException.class)
        .hasRootCauseMessage("my own");
    coordinator.join();
  }

  @Test
  void aLongComputationIsFencedAndAbandonedAndItsWorkerGoesOn() {
    strategy.close();
    connect(builder -> builder.cancelTimeout(Duration.ofMillis(100)));
    Variable total = strategy.variable("total", Tensor.scalar(0L));
    Signal started = Signal.in(folder, "started");
    Signal go = Signal.in(folder, "go");
    Signal refused = Signal.in(folder, "refused");
    RemoteValue<Void> stubborn =
        coordinator.schedule(
            () -> {
              started.raise();
              go.blockStubbornly();
              try {
                total.assignAdd(1);
              } catch (CancelledException _) {
                refused.raise();
              }
            });
    started.expect();
    failOn(started);

    assertThatThrownBy(coordinator::join).hasRootCauseMessage("boom");
    assertThatThrownBy(stubborn::fetch).isInstanceOf(CancelledException.class);
    assertBothWorkersTakeClosures();
    go.raise();
    refused.expect();
    assertThat(total.read().longValue()).isZero();
  }

  @Test
  void cancellingOneStepLeavesNoWriteAndNoError() {
    Variable total = strategy.variable("total", Tensor.scalar(0L));
    Signal started = Signal.in(folder, "started");
    Signal never = Signal.in(folder, "never");
    RemoteValue<Void> step =
        coordinator.scheduleStep(
            () -> {
              total.assignAdd(100);
              started.raise();
              never.block();
            });
    started.expect();
    coordinator.scheduleStep(() -> total.assignAdd(1));
    step.cancel();

    coordinator.join();
    assertThatThrownBy(step::fetch).isInstanceOf(CancelledException.class);
    assertThat(total.read().longValue()).isEqualTo(1);
  }

  @Test
  void scheduleBlocksWhileTheQueueIsFull() throws InterruptedException {
    strategy.close();
    connect(builder -> builder.queueCapacity(2));
    Signal go = Signal.in(folder, "go");
    for (int i = 0; i < 2 + 2; i++) { // One for each worker, and two that wait.
      coordinator.schedule(go::block);
    }
    Thread fifth = Thread.ofPlatform().start(() -> coordinator.schedule(go::block));

    await().during(Duration.ofMillis(200)).until(() -> fifth.getState() == Thread.State.WAITING);
    go.raise();
    fifth.join();
    coordinator.join();
  }

  @Test
  void closuresStuckBehindASlowOneMoveToAnIdleWorker() {
    assertBothWorkersTakeClosures();
    for (int i = 0; i < 200; i++) { // Short closures, after which workers are sent many at once.
      coordinator.schedule(() -> {});
    }
    Signal go = Signal.in(folder, "go");
    coordinator.schedule(go::block);
    List<RemoteValue<Integer>> others =
        IntStream.range(0, 50).mapToObj(i -> coordinator.schedule(() -> i)).toList();

    assertThat(coordinator.<Integer>fetch(others)).hasSize(50);
    go.raise();
  }

  @Test
  void whatCannotBeShippedIsRefusedByName() {
    RemoteValue<Integer> earlier = coordinator.schedule(() -> 1);
    Thread localThread = Thread.currentThread();

    assertThatThrownBy(() -> coordinator.schedule(() -> earlier.fetch() + 1))
        .isInstanceOf(InvalidArgumentException.class)
        .hasMessageContainingAll("RemoteValue", "earlier");
    assertThatThrownBy(() -> coordinator.schedule(() -> localThread.getName()))
        .isInstanceOf(InvalidArgumentException.class)
        .hasMessageContaining("localThread");
    coordinator.join();
  }

  /** Two closures that can end only by running at the same time. */
  private void assertBothWorkersTakeClosures() {
    Signal ping = Signal.in(folder, "ping");
    Signal pong = Signal.in(folder, "pong");
    coordinator.schedule(
        () -> {
          ping.raise();
          pong.block();
        });
    coordinator.schedule(
        () -> {
          ping.block();
          pong.raise();
        });
    coordinator.join();
    assertThat(pong.isRaised()).isTrue();
  }

  private RemoteValue<Integer> failOn(Signal go) {
    return coordinator.schedule(
        () -> {
          go.block();
          return fail("boom");
        });
  }

  private static int fail(String message) {
    throw new IllegalStateException(message);
  }
}
