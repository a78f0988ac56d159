package dev.paceline.ps.internal.protocol;

import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.ByteString;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.CancelledException;
import dev.paceline.error.PacelineException;
import dev.paceline.error.UnavailableException;
import dev.paceline.ps.internal.wire.Advance;
import dev.paceline.ps.internal.wire.Answer;
import dev.paceline.ps.internal.wire.Stage;
import dev.paceline.ps.internal.wire.StepName;
import dev.paceline.remote.internal.Payload;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.function.IntConsumer;
import java.util.function.Predicate;
import java.util.stream.IntStream;

/**
 * The real {@link Scheduler}, {@link Ledger} and {@link Verdict} among make-believe workers. Every
 * message may be delayed for any time, and a worker that was declared dead may go on committing.
 */
final class CommitSimulation implements Scheduler.Actions {
  private static final Payload NOTHING = Payload.of(ByteString.EMPTY);

  private final Random random;
  private final Predicate<List<Answer>> isCommitted;
  private final Scheduler scheduler = new Scheduler(this, 1, new StepSet(), Integer.MAX_VALUE);
  private final List<Ledger<Step, Payload>> ledgers = new ArrayList<>();
  private final Map<TaskId, Worker> workers = new HashMap<>();
  private final List<Step> steps = new ArrayList<>();

  /** What may happen next, in any order. */
  private final List<Runnable> pending = new ArrayList<>();

  private final int workerCount;
  private final double faultRate;
  private int faults;

  CommitSimulation(long seed, Predicate<List<Answer>> isCommitted) {
    this.random = new Random(seed);
    this.isCommitted = isCommitted;
    this.workerCount = 1 + random.nextInt(5);
    this.faultRate = 0.01 + random.nextDouble() * 0.1;
    IntStream.range(0, 1 + random.nextInt(3)).forEach(_ -> ledgers.add(new Ledger<>()));
    IntStream.range(0, workerCount).forEach(index -> join(TaskId.worker(index)));
  }

  /** Returns how many faults it survived. */
  int run() {
    for (int event = 0; event < 1500; event++) {
      if (random.nextDouble() < faultRate) {
        fault();
      } else if (random.nextInt(8) == 0) {
        submit();
      } else if (random.nextInt(20) == 0) {
        advance();
        scheduler.tick();
      }
      deliverOne();
    }
    for (int event = 0; !pending.isEmpty(); event++) {
      assertThat(event).as("events after the last fault").isLessThan(1_000_000);
      deliverOne();
    }
    assertThat(scheduler.isIdle()).as("the job ends once faults stop").isTrue();
    steps.forEach(Step::checkEnd);
    Advance last = scheduler.advance();
    for (Ledger<Step, Payload> ledger : ledgers) {
      assertThat(ledger.staged()).as("staged attempts left behind").isEmpty();
      ledger.advance(last);
      assertThat(ledger.size()).as("attempts still remembered").isZero();
    }
    return faults;
  }

  @Override
  public void run(TaskId worker, List<Attempt> attempts) {
    workers.get(worker).take(attempts);
  }

  @Override
  public void cancel(TaskId worker, List<Attempt> attempts) {
    Worker target = workers.get(worker);
    pending.add(() -> target.handBack(attempts::contains));
  }

  @Override
  public void recall(TaskId worker) {
    Worker target = workers.get(worker);
    pending.add(() -> target.handBack(_ -> true));
  }

  @Override
  public void resolve(long attempt) {
    Answer[] answers = new Answer[ledgers.size()];
    onEach(
        allServers(),
        server -> answers[server] = ledgers.get(server).query(attempt).answer(),
        () -> {
          if (isCommitted.test(List.of(answers))) {
            onEach(
                allServers(),
                server -> apply(server, attempt),
                () -> scheduler.committed(attempt, NOTHING));
          } else {
            onEach(
                allServers(),
                server -> ledgers.get(server).drop(attempt),
                () -> scheduler.dropped(attempt));
          }
        });
  }

  private void deliverOne() {
    scheduler.dispatch();
    if (!pending.isEmpty()) {
      // Mostly recent messages, so that some old ones are delayed for very long.
      int from = random.nextInt(4) == 0 ? 0 : pending.size() / 2;
      pending.remove(random.nextInt(from, pending.size())).run();
    }
    scheduler.dispatch();
  }

  private void submit() {
    // Some steps share a name with an earlier one, and must then not be applied as well.
    Step namesake =
        steps.isEmpty() || random.nextInt(5) > 0 ? null : steps.get(random.nextInt(steps.size()));
    StepName name =
        namesake != null
            ? namesake.name()
            : random.nextBoolean()
                ? StepName.newBuilder().setSequence("s").setIndex(steps.size()).build()
                : null;
    List<Integer> servers = allServers().stream().filter(_ -> random.nextInt(3) > 0).toList();
    steps.add(new Step(name, servers.isEmpty() ? List.of(0) : servers));
    scheduler.submit(steps.getLast());
  }

  private void fault() {
    faults++;
    TaskId task = TaskId.worker(random.nextInt(workerCount));
    if (random.nextInt(5) == 0 && !steps.isEmpty()) {
      Step step = steps.get(random.nextInt(steps.size()));
      step.mayBeCancelled = true;
      scheduler.cancel(step);
    } else if (workers.containsKey(task)) {
      Worker worker = workers.remove(task);
      worker.connected = false;
      worker.alive = random.nextBoolean(); // Else it was only frozen, or cut off.
      scheduler.workerLost(task, new UnavailableException("lost"));
      pending.add(() -> join(task));
    }
  }

  private void join(TaskId task) {
    workers.put(task, new Worker());
    scheduler.workerJoined(task);
  }

  private void advance() {
    Advance advance = scheduler.advance();
    ledgers.forEach(ledger -> pending.add(() -> ledger.advance(advance)));
  }

  private void apply(int server, long attempt) {
    Step step = ledgers.get(server).apply(attempt);
    if (step != null) {
      assertThat(step.appliedOn)
          .as("servers that had already applied the step")
          .doesNotContain(server);
      step.appliedOn.add(server);
      assertThat(step.end).as("end reported before a write").isNull();
    }
  }

  private List<Integer> allServers() {
    return IntStream.range(0, ledgers.size()).boxed().toList();
  }

  private void onEach(List<Integer> servers, IntConsumer request, Runnable whenAllReplied) {
    int[] awaited = {servers.size()};
    for (int server : servers) {
      pending.add(
          () -> {
            request.accept(server);
            if (--awaited[0] == 0) {
              pending.add(whenAllReplied);
            }
          });
    }
  }

  private enum End {
    SUCCEEDED,
    SKIPPED,
    CANCELLED
  }

  private final class Step extends Closure {
    final List<Integer> servers;
    final List<Integer> appliedOn = new ArrayList<>();
    boolean mayBeCancelled;
    End end;

    Step(StepName name, List<Integer> servers) {
      super(NOTHING, true, name);
      this.servers = servers;
    }

    @Override
    protected void succeeded(Payload result) {
      assertThat(appliedOn)
          .as("writes of a step that succeeded")
          .containsExactlyInAnyOrderElementsOf(servers);
      assertThat(namesakeSucceeded()).as("two steps of one name applied").isFalse();
      end(End.SUCCEEDED);
    }

    @Override
    protected void skipped() {
      assertThat(namesakeSucceeded()).as("skipped for a step that was applied").isTrue();
      end(End.SKIPPED);
    }

    @Override
    protected void failed(PacelineException error) {
      assertThat(error).isInstanceOf(CancelledException.class);
      assertThat(mayBeCancelled).as("cancelled on request").isTrue();
      end(End.CANCELLED);
    }

    void checkEnd() {
      assertThat(end).as("end of a step").isNotNull();
      assertThat(appliedOn)
          .as("writes of a step that is %s", end)
          .hasSize(end == End.SUCCEEDED ? servers.size() : 0);
    }

    private boolean namesakeSucceeded() {
      return name() != null
          && steps.stream()
              .anyMatch(other -> name().equals(other.name()) && other.end == End.SUCCEEDED);
    }

    private void end(End how) {
      assertThat(end).as("an earlier end of the step").isNull();
      end = how;
    }
  }

  private final class Worker {
    final Deque<Attempt> waiting = new ArrayDeque<>();
    boolean connected = true;
    boolean alive = true;
    boolean busy;

    void take(List<Attempt> attempts) {
      waiting.addAll(attempts);
      pending.add(this::startNext);
    }

    void handBack(Predicate<Attempt> which) {
      waiting.stream()
          .filter(which)
          .forEach(attempt -> report(() -> scheduler.unstarted(attempt.id())));
      waiting.removeIf(which);
    }

    private void startNext() {
      if (busy || !alive || waiting.isEmpty()) {
        return;
      }
      busy = true;
      long attempt = waiting.getFirst().id();
      Step step = (Step) waiting.removeFirst().closure();
      Stage.Builder stage = Stage.newBuilder().addAllServers(step.servers);
      if (step.name() != null) {
        stage.setStep(step.name());
      }
      List<Integer> staged = new ArrayList<>();
      onEach(
          step.servers,
          server -> {
            if (arrives() && ledgers.get(server).stage(attempt, stage.build(), step, NOTHING)) {
              staged.add(server);
            }
          },
          () -> {
            if (alive && staged.size() == step.servers.size()) {
              applyAll(attempt, step);
            } else {
              finish(attempt, false);
            }
          });
    }

    private void applyAll(long attempt, Step step) {
      List<Integer> applied = new ArrayList<>();
      onEach(
          step.servers,
          server -> {
            if (arrives()) {
              apply(server, attempt);
              applied.add(server);
            }
          },
          () -> finish(attempt, applied.size() == step.servers.size()));
    }

    /** A dead worker's last requests may still arrive, and a live one's link may break. */
    private boolean arrives() {
      return alive ? random.nextInt(30) > 0 : random.nextBoolean();
    }

    private void finish(long attempt, boolean succeeded) {
      long nanos = random.nextInt(10_000_000);
      report(
          succeeded
              ? () -> scheduler.succeeded(attempt, NOTHING, true, nanos)
              : () -> scheduler.brokeOff(attempt, new UnavailableException("cut off")));
      busy = false;
      pending.add(this::startNext);
    }

    private void report(Runnable event) {
      pending.add(
          () -> {
            if (connected) {
              event.run();
            }
          });
    }
  }
}
