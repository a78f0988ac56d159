package dev.paceline.remote;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.cluster.Address;
import dev.paceline.cluster.ClusterSpec;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.UnavailableException;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;

class ChangingClusterTest {
  private static final TaskId OLD = TaskId.worker(0);
  private static final TaskId OTHER = TaskId.worker(1);
  private static final TaskId NEW = TaskId.worker(2);

  private final Tasks tasks = new Tasks(2, 0);
  private final Session session = tasks.connect();
  private final Device old = session.device(OLD);
  private final Device other = session.device(OTHER);

  @AfterEach
  void stop() {
    session.close();
    tasks.close();
  }

  @ParameterizedTest
  @EnumSource
  void anAddedTaskTradesValuesAndRunsEarlierFunctions(Mode mode) {
    RemoteFunction<Integer, Integer> twice = x -> 2 * x;
    Ref<Integer> two = mode.run(old, twice, mode.run(old, () -> 1)).await();

    session.update(tasks.cluster().with(NEW, tasks.spare(NEW)));
    Ref<Integer> four = mode.run(session.device(NEW), twice, two);

    assertThat(mode.run(old, twice, four).fetch()).isEqualTo(8);
    assertThat(mode.run(old, () -> Session.current().cluster()).fetch())
        .isEqualTo(session.cluster());
  }

  @ParameterizedTest
  @EnumSource
  void aRemovedTaskIsUnknownAtTheCallUntilItIsAddedBack(Mode mode) {
    Ref<Integer> lost = mode.run(other, () -> 1);
    assertThat(mode.run(old, x -> x, lost).fetch()).isEqualTo(1);

    session.update(tasks.cluster().without(OTHER));

    assertThatThrownBy(() -> mode.run(other, () -> 1))
        .isInstanceOf(InvalidArgumentException.class)
        .hasMessageContaining("unknown device");
    assertGone(lost, mode, "worker:1 was removed");
    assertThat(mode.run(old, () -> 2).fetch()).isEqualTo(2);

    session.update(tasks.cluster());

    assertThat(mode.run(old, x -> x, mode.run(other, () -> 3)).fetch()).isEqualTo(3);
    assertGone(lost, mode, "worker:1 was removed");
  }

  @ParameterizedTest
  @EnumSource
  void allTasksCanBeReplacedInTurn(Mode mode) throws InterruptedException {
    Gate freed = new Gate();
    for (TaskId task : List.of(OTHER, OLD)) {
      Ref<Gate> lost = mode.run(session.device(task), () -> freed).await();

      session.update(session.cluster().with(task, tasks.spare(task)));
      freed.await();
      tasks.kill(task);

      assertGone(lost, mode, task + " was replaced");
      assertThat(mode.run(other, x -> x + 1, mode.run(old, () -> 1)).fetch()).isEqualTo(2);
      assertThat(mode.run(old, x -> x + 1, mode.run(other, () -> 1)).fetch()).isEqualTo(2);
    }
  }

  private void assertGone(Ref<?> lost, Mode mode, String why) {
    assertThatThrownBy(lost::fetch)
        .isInstanceOf(FailedPreconditionException.class)
        .hasMessageContaining(why);
    assertThatThrownBy(() -> mode.run(old, x -> x, lost).fetch())
        .isInstanceOf(FailedPreconditionException.class)
        .hasMessageContaining(why);
  }

  @ParameterizedTest
  @EnumSource
  void aFunctionThatPlacesItsPartsFollowsTheCluster(Mode mode) {
    RemoteSupplier<String> spread =
        () -> {
          Ref<Integer> part;
          try {
            part = mode.run(Session.current().device(OTHER), () -> 20);
          } catch (InvalidArgumentException e) {
            return e.getMessage();
          }
          return mode.run(Session.current().device(OLD), x -> "got " + (x + 1), part).fetch();
        };
    assertThat(mode.run(old, spread).fetch()).isEqualTo("got 21");
    assertThat(mode.run(other, spread).fetch()).isEqualTo("got 21");

    session.update(tasks.cluster().without(OTHER));
    assertThat(mode.run(old, spread).fetch()).startsWith("unknown device");

    for (ClusterSpec next :
        List.of(tasks.cluster(), tasks.cluster().with(OTHER, tasks.spare(OTHER)))) {
      session.update(next);
      assertThat(mode.run(old, spread).fetch()).isEqualTo("got 21");
    }
  }

  @ParameterizedTest
  @EnumSource
  void callsSurviveUpdatesThatKeepTheirTasks(Mode mode) throws Exception {
    List<Address> servers = List.of(tasks.spare(NEW), tasks.spare(NEW));
    Gate gate = new Gate();
    Ref<Boolean> pending = old.on(session.executor()).submit(gate::await);
    AtomicBoolean updating = new AtomicBoolean(true);
    try (ExecutorService threads = Executors.newCachedThreadPool()) {
      List<Future<Boolean>> users = new ArrayList<>();
      for (Device device : List.of(old, other)) {
        users.add(threads.submit(() -> countWhile(updating, mode, device)));
      }
      try {
        for (int i = 0; i < 30; i++) {
          int round = i;
          threads
              .submit(() -> session.update(tasks.cluster().with(NEW, servers.get(round % 2))))
              .get();
          assertThat(mode.run(old, x -> x, mode.run(session.device(NEW), () -> round)).fetch())
              .isEqualTo(round);
        }
        List<Future<?>> racing = new ArrayList<>();
        for (int i = 0; i < 30; i++) {
          ClusterSpec next =
              i % 3 == 2 ? tasks.cluster() : tasks.cluster().with(NEW, servers.get(i % 3));
          racing.add(threads.submit(() -> session.update(next)));
        }
        for (Future<?> update : racing) {
          update.get();
        }
      } finally {
        updating.set(false);
      }
      for (Future<Boolean> user : users) {
        assertThat(user.get()).isTrue();
      }
    }
    assertThat(pending.isDone()).isFalse();
    gate.open();
    assertThat(pending.fetch()).isTrue();
  }

  /** Adds to a variable through ever new functions, and says whether each one counted once. */
  private boolean countWhile(AtomicBoolean updating, Mode mode, Device device) {
    Variable total = Variable.on(device, "total", () -> Tensor.scalar(0L));
    long expected = 0;
    try (RemoteExecutor executor = session.executor()) {
      for (long i = 1; i < 20 || updating.get(); i++) {
        long delta = i;
        Ref<Long> added =
            mode.run(
                device.on(executor),
                () -> {
                  total.assignAdd(delta);
                  return delta;
                });
        if (i % 10 == 0) {
          added.await();
        }
        expected += delta;
      }
    }
    return total.read().longValue() == expected;
  }

  @Test
  void checkAliveFollowsATask() {
    assertThat(session.checkAlive(OTHER)).isTrue();
    tasks.kill(OTHER);
    assertThat(session.checkAlive(OTHER)).isFalse();
    assertThatThrownBy(() -> session.awaitAlive(OTHER, Duration.ofMillis(30)))
        .isInstanceOf(UnavailableException.class)
        .hasMessageContaining("worker:1");
    tasks.revive(OTHER);
    assertThat(session.checkAlive(OTHER)).isTrue();

    tasks.kill(OTHER);
    tasks.revive(OTHER);
    assertThat(session.checkAlive(OTHER)).isTrue();

    assertThatThrownBy(() -> session.checkAlive(NEW)).isInstanceOf(InvalidArgumentException.class);
    session.close();
    assertThatThrownBy(() -> session.checkAlive(OLD))
        .isInstanceOf(FailedPreconditionException.class);
  }

  @ParameterizedTest
  @EnumSource
  void aRefIsNotServedByItsTasksSuccessor(Mode mode) {
    Ref<Integer> lost = mode.run(other, () -> 1);
    assertThat(mode.run(old, x -> x, lost).fetch()).isEqualTo(1);

    tasks.kill(OTHER);
    tasks.revive(OTHER);

    for (RemoteSupplier<?> use :
        List.<RemoteSupplier<?>>of(lost::fetch, () -> mode.run(old, x -> x, lost).fetch())) {
      assertThatThrownBy(use::get)
          .isInstanceOfSatisfying(
              UnavailableException.class, error -> assertThat(error.task()).contains(OTHER));
    }
    assertThat(mode.run(old, x -> x, mode.run(other, () -> 2)).fetch()).isEqualTo(2);
  }
}
