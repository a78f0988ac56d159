package dev.paceline.cli.chaos;

import static java.util.Objects.requireNonNull;
import static java.util.concurrent.TimeUnit.NANOSECONDS;

import dev.paceline.checkpoint.Safetensors;
import dev.paceline.cluster.ClusterSpec;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.PacelineException;
import dev.paceline.internal.Interrupts;
import dev.paceline.launch.internal.Exit;
import dev.paceline.launch.internal.OutputLine;
import dev.paceline.launch.internal.Ports;
import dev.paceline.launch.internal.Program;
import dev.paceline.launch.internal.RestartPolicy;
import dev.paceline.launch.internal.ServerMain;
import dev.paceline.launch.internal.ServerSettings;
import dev.paceline.launch.internal.Signal;
import dev.paceline.launch.internal.Supervisor;
import dev.paceline.rendezvous.Rendezvous;
import dev.paceline.rendezvous.internal.RendezvousServer;
import dev.paceline.tensor.Tensor;
import dev.paceline.transport.Credentials;
import dev.paceline.transport.internal.Durations;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.SplittableRandom;
import java.util.UUID;
import java.util.concurrent.Executors;
import java.util.concurrent.ScheduledExecutorService;
import java.util.function.BooleanSupplier;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/** One run of a {@link Workload} on real processes, under faults. */
public final class Chaos implements AutoCloseable {
  /** Synchronous workers show that they are well by computing, so each needs an example. */
  public static final int MAX_MIRRORS = Census.BATCH;

  /** How long, beyond ten heartbeat time-outs, the job has for any one recovery. */
  private static final Duration PATIENCE = Duration.ofMinutes(2);

  /** Hears of one thing at a time. */
  public interface Observer {
    void struck(int number, Fault fault, TaskId victim, long step);

    /** A task has printed a line of its own. */
    void output(OutputLine line);
  }

  private final Plan plan;
  private final Path folder;
  private final Observer observer;
  private final Ports ports = new Ports();
  private final Map<TaskId, Program> programs = new LinkedHashMap<>();
  private final @Nullable RendezvousServer rendezvous;
  private final Supervisor supervisor;
  private final ScheduledExecutorService healer =
      Executors.newSingleThreadScheduledExecutor(Thread.ofPlatform().daemon().factory());

  // All guarded by this.
  private final Health health;
  private final Audit audit = new Audit();
  private final Stalls stalls = new Stalls();
  private final List<Long> milestones = new ArrayList<>();
  private final Set<TaskId> killed = new HashSet<>();
  private final Set<TaskId> ended = new HashSet<>();
  private News.@Nullable Finished finished;
  private @Nullable String breakdown;
  private boolean stopping;

  /** Starts no process yet. */
  public Chaos(Plan plan, List<String> jvmOptions, Observer observer) throws IOException {
    this.plan = plan;
    this.folder = Files.createTempDirectory("paceline-chaos");
    this.observer = observer;
    this.rendezvous =
        plan.rendezvous().isPresent()
            ? null
            : RendezvousServer.start(ports.claim(), Credentials.fromEnvironment());
    place(jvmOptions);
    this.health = new Health(List.copyOf(programs.keySet()));
    // A chief that thaws to find itself replaced ends, and comes back as the standby.
    RestartPolicy policy =
        new RestartPolicy(Chaos::wasReplaced, Integer.MAX_VALUE, Duration.ZERO, Duration.ZERO);
    this.supervisor = new Supervisor(programs.size(), policy, new Events());
  }

  public Outcome run() {
    programs.forEach(supervisor::start);
    if (awaitRecovery() && strike() && awaitRecovery() && finish()) {
      Map<String, Tensor> weights =
          Safetensors.read(folder.resolve(Workload.WEIGHTS_FILE)).tensors();
      synchronized (this) {
        audit.check(requireNonNull(finished), weights);
      }
    }
    return outcome();
  }

  /** Leaves no process or file behind. */
  @Override
  public void close() {
    healer.shutdownNow();
    supervisor.close();
    if (rendezvous != null) {
      rendezvous.close();
    }
    ports.close();
    for (String name : List.of(Workload.STOP_FILE, Workload.WEIGHTS_FILE, "")) {
      var _ = folder.resolve(name).toFile().delete();
    }
  }

  private void place(List<String> jvmOptions) {
    boolean hasServers = plan.servers() > 0;
    List<TaskId> tasks = new ArrayList<>(hasServers ? List.of(TaskId.chief()) : List.of());
    IntStream.range(0, plan.servers()).mapToObj(TaskId::ps).forEach(tasks::add);
    IntStream.range(0, plan.workers()).mapToObj(TaskId::worker).forEach(tasks::add);
    ClusterSpec cluster = ports.assign(tasks);
    String meeting =
        rendezvous != null
            ? rendezvous.address().toString()
            : plan.rendezvous().orElseThrow() + "/chaos-" + UUID.randomUUID();
    Program workload =
        Program.of(
                Workload.class.getName(),
                "" + folder,
                "" + plan.heartbeat(),
                plan.sabotage().name())
            .withEnvironment(Map.of(Rendezvous.ADDRESS_VARIABLE, meeting));
    for (TaskId task : tasks) {
      Program program =
          runsWorkload(task) ? workload : ServerMain.program(false, ServerSettings.DEFAULTS);
      programs.put(task, program.withJvmOptions(jvmOptions).placedAt(cluster, task));
    }
    if (hasServers) {
      programs.put(Health.SECOND_CHIEF, requireNonNull(programs.get(TaskId.chief())));
    }
  }

  /** Like the other stages, returns false if the job has broken down. */
  private boolean strike() {
    SplittableRandom random = new SplittableRandom(plan.seed());
    long start = System.nanoTime();
    for (int number = 1;
        number <= plan.faults()
            && Duration.ofNanos(System.nanoTime() - start).compareTo(plan.time()) < 0;
        number++) {
      Fault fault = Fault.draw(random, plan);
      if (!fault.overlaps() && !await("training to go on", this::hasGoneOn)) {
        return false;
      }
      waitUntil(() -> false, fault.pause());
      Optional<TaskId> victim = choose(number, fault);
      if (victim.isEmpty()) {
        return false;
      }
      inflict(fault, victim.get());
    }
    return true;
  }

  private synchronized Optional<TaskId> choose(int number, Fault fault) {
    if (!await("the job to recover", () -> health.victim(fault).isPresent())) {
      return Optional.empty();
    }
    TaskId victim = health.victim(fault).orElseThrow();
    health.struck(victim);
    if (fault.kind() != Fault.Kind.FREEZE) {
      killed.add(victim);
    }
    milestones.add(health.milestone());
    observer.struck(number, fault, victim, audit.acknowledged());
    return Optional.of(victim);
  }

  private void inflict(Fault fault, TaskId victim) {
    Runnable cure;
    if (fault.kind() == Fault.Kind.FREEZE) {
      supervisor.signal(victim, Signal.STOP);
      cure = () -> thaw(victim);
    } else {
      supervisor.kill(victim);
      cure = () -> supervisor.restart(victim);
    }
    var _ = healer.schedule(() -> attempt(cure), fault.length().toNanos(), NANOSECONDS);
  }

  private void thaw(TaskId task) {
    supervisor.signal(task, Signal.CONT);
    update(() -> health.returned(task));
  }

  private void attempt(Runnable cure) {
    try {
      cure.run();
    } catch (PacelineException e) {
      update(() -> breakDown(String.valueOf(e.getMessage())));
    }
  }

  private synchronized boolean awaitRecovery() {
    return await("the job to recover", () -> health.ailing().isEmpty() && hasGoneOn());
  }

  private synchronized boolean finish() {
    stopping = true;
    try {
      Files.createFile(folder.resolve(Workload.STOP_FILE));
    } catch (IOException e) {
      throw new FailedPreconditionException("cannot write in " + folder + ": " + e, e);
    }
    List<TaskId> awaited = programs.keySet().stream().filter(this::runsWorkload).toList();
    return await("the job to end", () -> finished != null && ended.containsAll(awaited));
  }

  private boolean hasGoneOn() {
    return milestones.isEmpty() || health.hasReached(milestones.getLast());
  }

  private synchronized Outcome outcome() {
    if (breakdown != null) {
      stalls.step(System.nanoTime());
    }
    return new Outcome(
        milestones.size(),
        (int) milestones.stream().filter(health::hasReached).count(),
        audit.acknowledged(),
        stalls.total(),
        stalls.trainingShare(),
        stalls.longest(),
        audit.violations(),
        Optional.ofNullable(breakdown));
  }

  private synchronized boolean await(String what, BooleanSupplier condition) {
    Duration limit = PATIENCE.plus(plan.heartbeat().multipliedBy(10));
    if (!waitUntil(condition, limit)) {
      breakDown(
          "waited %s for %s; not well: %s".formatted(Durations.text(limit), what, health.ailing()));
    }
    return breakdown == null;
  }

  /** Returns false if time runs out. A breakdown also ends the wait. */
  private synchronized boolean waitUntil(BooleanSupplier condition, Duration limit) {
    long deadline = System.nanoTime() + limit.toNanos();
    try {
      while (breakdown == null && !condition.getAsBoolean()) {
        if (deadline - System.nanoTime() <= 0) {
          return false;
        }
        NANOSECONDS.timedWait(this, deadline - System.nanoTime());
      }
      return true;
    } catch (InterruptedException e) {
      throw Interrupts.cancelled("interrupted while running faults", e);
    }
  }

  private synchronized void update(Runnable change) {
    change.run();
    notifyAll();
  }

  private void breakDown(String why) {
    breakdown = breakdown == null ? why : breakdown;
  }

  private boolean runsWorkload(TaskId task) {
    return plan.servers() == 0 || Health.isChiefOrStandby(task);
  }

  private static boolean wasReplaced(Exit exit) {
    return Health.isChiefOrStandby(exit.task()) && exit.code() == Exit.PEER_LOST;
  }

  private final class Events implements Supervisor.Listener {
    @Override
    public void started(TaskId task, long pid) {
      if (runsWorkload(task)) {
        update(() -> health.returned(task));
      }
    }

    @Override
    public void output(OutputLine line) {
      if (ServerMain.announcesServing(line)) {
        update(() -> health.returned(line.task()));
      } else {
        Optional<News> news = News.parse(line.text());
        update(
            () -> news.ifPresentOrElse(it -> hear(line.task(), it), () -> observer.output(line)));
      }
    }

    @Override
    public void exited(Exit exit, boolean restarting) {
      update(
          () -> {
            if (killed.remove(exit.task()) || restarting) {
              exit.reason()
                  .ifPresent(why -> observer.output(new OutputLine(exit.task(), true, why)));
              health.struck(exit.task());
            } else if (stopping && exit.code() == 0) {
              ended.add(exit.task());
            } else {
              breakDown(exit.describe());
            }
          });
    }

    private void hear(TaskId task, News news) {
      health.heard(task, news);
      if (news instanceof News.Acknowledged step) {
        audit.acknowledge(step.steps(), step.loss());
        stalls.step(System.nanoTime());
      } else if (news instanceof News.Finished fit) {
        finished = fit;
      }
    }
  }
}
