package dev.paceline.remote;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.awaitility.Awaitility.await;

import dev.paceline.cluster.TaskId;
import dev.paceline.error.CancelledException;
import dev.paceline.error.DeadlineExceededException;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.FunctionFailedException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.ResourceExhaustedException;
import dev.paceline.tensor.Tensor;
import java.io.IOException;
import java.io.Serializable;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.FutureTask;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class CallsTest {
  private static final Tensor TWOS = Tensor.ones(2, 2).add(1);

  private static Tasks tasks;

  private final Session session = tasks.connect();
  private final Device first = session.device("/job:worker/task:0");
  private final Device second = session.device("/job:worker/task:1");

  @BeforeAll
  static void start() {
    tasks = new Tasks(2, 0);
  }

  @AfterAll
  static void stop() {
    tasks.close();
  }

  @AfterEach
  void leave() {
    session.close();
  }

  /** Says on which task it was decoded, which a detour through the client would make throw. */
  record Traveller(List<String> stops) implements Serializable {
    private Object readResolve() {
      return new Traveller(
          Stream.concat(stops.stream(), Stream.of(Device.current().task().toString())).toList());
    }
  }

  @ParameterizedTest
  @EnumSource
  void aValueMadeOnOneTaskIsUsedOnAnother(Mode mode) {
    Ref<Tensor> ones = mode.run(first, () -> Tensor.ones(2, 2));
    Ref<Tensor> product = mode.run(second, Tensor::matmul, ones, ones);

    assertThat(product.fetch()).isEqualTo(TWOS);
    assertThat(product.device()).isEqualTo(second);
    assertThat(product.toCompletionStage().toCompletableFuture().join()).isEqualTo(TWOS);
  }

  @ParameterizedTest
  @EnumSource
  void valuesMoveDirectlyAndOnlyBetweenTasks(Mode mode) {
    Ref<Traveller> made = mode.run(first, () -> new Traveller(List.of()));

    assertThat(mode.run(second, Traveller::stops, made).fetch()).containsExactly("worker:1");
    assertThat(mode.run(first, Traveller::stops, made).fetch()).isEmpty();
  }

  @Test
  void largeValuesCrossInBothDirections() {
    Tensor large = Tensor.randomNormal(1, 700, 1000);

    assertThat(second.call(x -> x, first.call(() -> large)).fetch()).isEqualTo(large);
  }

  @ParameterizedTest
  @EnumSource
  void anErrorKeepsItsCauseAndTaskAndReachesDependentCalls(Mode mode) {
    RemoteSupplier<Integer> failing =
        () -> {
          throw new IOException("no such luck");
        };

    assertThatThrownBy(() -> mode.run(second, x -> x + 1, mode.run(first, failing)).fetch())
        .isInstanceOfSatisfying(
            FunctionFailedException.class,
            error -> assertThat(error.task()).contains(TaskId.worker(0)))
        .hasCauseInstanceOf(IOException.class);
    assertThat(mode.run(first, () -> 1).fetch()).isEqualTo(1);
  }

  @Test
  void aWaitThrowsAnUnseenErrorOnce() {
    first
        .submit(() -> Integer.parseInt("seen"))
        .toCompletionStage()
        .toCompletableFuture()
        .exceptionally(_ -> 0)
        .join();
    first.submit(() -> Integer.parseInt("unseen"));

    assertThatThrownBy(session::awaitPending)
        .isInstanceOf(FunctionFailedException.class)
        .hasMessageContaining("unseen");
    session.awaitPending();
  }

  @Test
  void aCapturedRefIsAwaitedAndOutlivesItsClosing() {
    Gate gate = new Gate();
    Ref<Boolean> slow = first.submit(gate::await);
    Ref<Boolean> user = second.submit(() -> slow.fetch());
    slow.close();
    assertThat(user.isDone()).isFalse();
    gate.open();

    assertThat(user.fetch()).isTrue();
    assertThatThrownBy(slow::fetch).isInstanceOf(FailedPreconditionException.class);
  }

  @Test
  void anExecutorKeepsOrderAcrossDevicesAndHoldsUpNoOther() {
    Gate gate = new Gate();
    Ref<List<Integer>> log =
        first.call(() -> Collections.synchronizedList(new ArrayList<Integer>()));
    try (RemoteExecutor executor = session.executor()) {
      second.on(executor).submit(gate::await);
      for (int i = 0; i < 40; i++) {
        int entry = i;
        session
            .device("/job:worker/task:0/device:CPU:" + i % 2)
            .on(executor)
            .submit(list -> list.add(entry), log);
      }
      assertThat(first.call(List::size, log).fetch()).isZero();
      gate.open();
    }

    assertThat(log.fetch()).isEqualTo(IntStream.range(0, 40).boxed().toList());
  }

  @Test
  void aWaitingCallFollowsEarlierSubmissionsToItsDevice() {
    Ref<AtomicLong> count = first.call(() -> new AtomicLong());
    for (int i = 0; i < 100; i++) {
      first.submit(AtomicLong::incrementAndGet, count);
    }

    assertThat(first.call(AtomicLong::get, count).fetch()).isEqualTo(100);
  }

  @ParameterizedTest
  @EnumSource
  void callsNestBackAndForthWithoutDeadlock(Mode mode) {
    assertThat(mode.run(first, () -> bounce(mode, 20)).fetch()).isEqualTo(20);
  }

  @Test
  void endlessNestingIsRefused() {
    assertThatThrownBy(() -> first.call(() -> bounce(Mode.WAITING, 1000)))
        .isInstanceOf(ResourceExhaustedException.class)
        .hasMessageContaining("64 deep");
  }

  private static int bounce(Mode mode, int left) {
    Device other = Session.current().device(TaskId.worker(1 - Device.current().task().index()));
    return left == 0 ? 0 : 1 + mode.run(other, () -> bounce(mode, left - 1)).fetch();
  }

  @ParameterizedTest
  @EnumSource
  void aFunctionCanReturnARefThatItMadeElsewhere(Mode mode) {
    Device there = second;
    Ref<Tensor> inner = mode.run(first, () -> mode.run(there, () -> TWOS)).fetch();

    assertThat(inner.device()).isEqualTo(second);
    assertThat(mode.run(first, x -> x.add(x), inner).fetch()).isEqualTo(TWOS.mul(2));
  }

  @ParameterizedTest
  @EnumSource
  void cancellingInterruptsTheCallAndThoseInsideIt(Mode nested) throws InterruptedException {
    Gate started = new Gate();
    Gate interrupted = new Gate();
    Gate ran = new Gate();
    Device there = second;
    Ref<Boolean> outer =
        first.submit(() -> nested.run(there, () -> started.openAndHang(interrupted)).fetch());
    Ref<Boolean> queued = first.submit(ran::open);
    started.await();

    queued.cancel();
    outer.cancel();

    interrupted.await();
    assertThatThrownBy(outer::fetch).isInstanceOf(CancelledException.class);
    assertThatThrownBy(queued::fetch).isInstanceOf(CancelledException.class);
    session.awaitPending();
    assertThat(ran.isOpen()).isFalse();
    assertThat(first.submit(() -> 1).fetch()).isEqualTo(1);
  }

  @Test
  void interruptingAWaitingCallCancelsIt() throws InterruptedException {
    Gate started = new Gate();
    Gate interrupted = new Gate();
    FutureTask<?> waiting =
        new FutureTask<>(() -> first.call(() -> started.openAndHang(interrupted)));
    Thread thread = Thread.ofPlatform().start(waiting);
    started.await();

    thread.interrupt();

    interrupted.await();
    assertThatThrownBy(waiting::get).hasCauseInstanceOf(CancelledException.class);
  }

  @Test
  void aCancelledFunctionThatIgnoresItsInterruptCanCallNothing() throws InterruptedException {
    Gate started = new Gate();
    Gate refused = new Gate();
    Device there = second;
    Ref<Boolean> stubborn =
        first.submit(
            () -> {
              started.openAndHang(new Gate());
              try {
                return there.call(() -> false).fetch();
              } catch (CancelledException _) {
                return refused.open();
              }
            });
    started.await();

    stubborn.cancel();

    assertThat(refused.await()).isTrue();
  }

  @ParameterizedTest
  @EnumSource
  void aDeadlineCancelsTheCall(Mode mode) {
    Gate interrupted = new Gate();
    Gate started = new Gate();
    // On a busy machine the deadline may pass before the function starts.
    await()
        .pollDelay(Duration.ZERO)
        .until(
            () -> {
              assertThatThrownBy(
                      () ->
                          mode.run(
                                  first.withTimeout(Duration.ofMillis(100)),
                                  () -> started.openAndHang(interrupted))
                              .fetch())
                  .isInstanceOf(DeadlineExceededException.class)
                  .hasMessageContaining("/job:worker/task:0");
              return started.isOpen() && interrupted.await();
            });
    assertThat(mode.run(first.withTimeout(Duration.ofMinutes(1)), () -> 1).fetch()).isEqualTo(1);
  }

  @Test
  void aFetchThatTimesOutLeavesTheCallRunning() {
    Gate gate = new Gate();
    Ref<Boolean> slow = first.submit(gate::await);

    assertThatThrownBy(() -> slow.fetch(Duration.ofMillis(10)))
        .isInstanceOf(DeadlineExceededException.class);
    gate.open();
    assertThat(slow.fetch(Duration.ofMinutes(1))).isTrue();
  }

  @Test
  void closingTheSessionCancelsItsCalls() throws InterruptedException {
    Gate started = new Gate();
    Gate interrupted = new Gate();
    Ref<Boolean> running = first.submit(() -> started.openAndHang(interrupted));
    started.await();

    session.close();

    interrupted.await();
    assertThatThrownBy(running::fetch)
        .isInstanceOf(FailedPreconditionException.class)
        .hasMessageContaining("closed");
  }

  @ParameterizedTest
  @EnumSource
  void whatCannotBeShippedIsRefusedAtTheCall(Mode mode) {
    Thread thread = new Thread(() -> {});
    assertThatThrownBy(() -> mode.run(first, () -> thread.getName()))
        .isInstanceOf(InvalidArgumentException.class)
        .hasMessageContaining("java.lang.Thread");

    try (Session other = tasks.connect()) {
      Ref<Integer> foreign = other.device(TaskId.worker(0)).call(() -> 1);
      assertThatThrownBy(() -> mode.run(first, x -> x, foreign))
          .isInstanceOf(InvalidArgumentException.class)
          .hasMessageContaining("its own session");
      assertThatThrownBy(() -> mode.run(first, () -> foreign.fetch()))
          .isInstanceOf(InvalidArgumentException.class)
          .hasMessageContaining("its own session");
    }
  }

  @ParameterizedTest
  @EnumSource
  void aTaskHasSeveralDevices(Mode mode) {
    assertThat(session.devices(TaskId.worker(1)))
        .map(device -> mode.run(device, () -> Device.current().name().toString()).fetch())
        .containsExactly("/job:worker/task:1/device:CPU:0", "/job:worker/task:1/device:CPU:1");
    assertThat(mode.run(second, () -> Session.current().device("/cpu:1")).fetch())
        .hasToString("/job:worker/task:1/device:CPU:1");
    for (String name : List.of("/job:worker/cpu:2", "/job:worker/gpu:0", "/task:0", "/job:nope")) {
      assertThatThrownBy(() -> mode.run(session.device(name), () -> 1).fetch())
          .isInstanceOf(InvalidArgumentException.class)
          .hasMessageContaining("unknown device");
    }
  }
}
