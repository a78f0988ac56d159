package dev.paceline.train.internal.ps;

import dev.paceline.cluster.TaskId;
import dev.paceline.ps.ClusterCoordinator;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.ps.PerWorker;
import dev.paceline.ps.RemoteValue;
import dev.paceline.remote.RemoteSupplier;
import dev.paceline.strategy.StepId;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import dev.paceline.train.Evaluation;
import dev.paceline.train.FitResult;
import dev.paceline.train.internal.EvaluationPlan;
import dev.paceline.train.internal.FitMonitor;
import dev.paceline.train.internal.FitPlan;
import dev.paceline.train.internal.Progress;
import dev.paceline.train.internal.ps.WorkerFit.Outcome;
import java.util.List;
import java.util.Set;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * The chief's side of one fit.
 *
 * <p>All that it must remember is on the servers: which named steps are applied, the counters, and
 * the {@link Progress}. Running it again after the chief's death therefore goes on from where it
 * was, and changes nothing if it had ended.
 */
final class ServerFit implements AutoCloseable {
  /** One to run, and two queued to cover the time that the chief takes to hear of it and refill. */
  private static final int STEPS_PER_WORKER = 3;

  private final ParameterServerStrategy strategy;
  private final ClusterCoordinator coordinator;
  private final FitPlan plan;
  private final FitMonitor monitor;
  private final String sequence;
  private final Variable progress;
  private final WorkerFit.Job job;
  private final PerWorker<WorkerFit> workers;

  private long applied;

  /** Starts from 0 after a restart too, since any earlier step may be the one still missing. */
  private long nextStep;

  ServerFit(ParameterServerStrategy strategy, StoredModel model, FitPlan plan) {
    this.strategy = strategy;
    this.coordinator = strategy.coordinator();
    this.plan = plan;
    this.monitor = new FitMonitor(plan, () -> true);
    this.sequence = coordinator.nextSequence("fit");
    this.progress = strategy.variable(sequence + "/progress", Progress.START.toTensor());
    var shipped =
        new WorkerFit.Job(
            model,
            plan.data(),
            plan.recipe(),
            plan.validation().map(FitPlan.Validation::evaluation).orElse(null),
            strategy.variable(sequence + "/steps", Tensor.scalar(0L)),
            strategy.variable(sequence + "/examples", Tensor.scalar(0L)));
    this.job = shipped;
    this.workers = coordinator.perWorker(() -> new WorkerFit(shipped));
  }

  FitResult run() {
    monitor.adopt(Progress.of(progress.read()));
    applied = job.steps().read().longValue();
    validateIfDue();
    while (applied < plan.steps() && !monitor.progress().isStopped()) {
      long pause = plan.nextPause(applied);
      applied =
          InFlight.supervise(coordinator, (InFlight<Outcome> steps) -> trainUntil(pause, steps));
      validateIfDue();
    }
    progress.assign(monitor.progress().toTensor());
    if (monitor.restoresBest()) {
      restoreBest();
    }
    List<Tensor> counts = Variable.readAll(List.of(job.steps(), job.examples()));
    return monitor.progress().result(counts.get(0).longValue(), counts.get(1).longValue());
  }

  @Override
  public void close() {
    workers.close();
  }

  /** Returns how many steps are applied once none is left running. */
  private long trainUntil(long pause, InFlight<Outcome> steps) {
    long count = applied;
    while (true) {
      int window = window();
      while (steps.size() < window && nextStep < pause && !monitor.progress().isStopped()) {
        steps.add(
            coordinator.scheduleStep(new StepId(sequence, nextStep), step(workers, nextStep)));
        nextStep++;
      }
      if (steps.size() == 0) {
        return Math.max(count, nextStep);
      }
      RemoteValue<Outcome> finished = steps.take();
      Outcome outcome = finished.fetch();
      // A skipped step was applied under an earlier chief, and is in the counter already.
      if (!finished.wasSkipped()) {
        monitor.stepApplied(++count, outcome.step(), outcome.loss(), outcome.examples());
      }
    }
  }

  /** Follows the workers as they come and go. */
  private int window() {
    return STEPS_PER_WORKER * Math.max(1, strategy.cluster().tasks(TaskId.WORKER).size());
  }

  private static RemoteSupplier<Outcome> step(PerWorker<WorkerFit> workers, long step) {
    return () -> workers.get().train(step);
  }

  private void validateIfDue() {
    if (!monitor.validationIsDue(applied)) {
      return;
    }
    EvaluationPlan validation = plan.validation().orElseThrow().evaluation();
    PerWorker<WorkerFit> fits = workers;
    long version = applied;
    Evaluation result =
        InFlight.evaluate(
            coordinator, validation, range -> () -> fits.get().validate(range, version));
    if (monitor.validated(applied, result)) {
      saveBest();
    } else {
      progress.assign(monitor.progress().toTensor());
    }
  }

  /** One step, so that the saved weights are always those that the saved progress calls best. */
  private void saveBest() {
    List<Variable> present = job.model().variables(changing());
    List<Variable> best = bestOf(present);
    Variable saved = progress;
    Tensor decided = monitor.progress().toTensor();
    await(
        () ->
            coordinator.scheduleStep(
                () -> {
                  copy(present, best);
                  saved.assign(decided);
                }));
  }

  /** A named step, or a restarted chief would undo what later fits have learnt. */
  private void restoreBest() {
    List<Variable> present = job.model().variables(changing());
    List<Variable> best = bestOf(present);
    StepId once = new StepId(sequence + "/restore", 0);
    await(() -> coordinator.scheduleStep(once, () -> copy(best, present)));
  }

  private void await(Supplier<RemoteValue<@Nullable Void>> step) {
    InFlight.supervise(
        coordinator,
        (InFlight<@Nullable Void> steps) -> {
          steps.add(step.get()).fetch();
          return true;
        });
  }

  private List<String> changing() {
    Set<String> frozen = job.frozen();
    return job.model().layout().names().stream().filter(name -> !frozen.contains(name)).toList();
  }

  private List<Variable> bestOf(List<Variable> weights) {
    return weights.stream()
        .map(
            weight ->
                strategy.variable(
                    "best/" + weight.name(), () -> Tensor.zeros(weight.dtype(), weight.shape())))
        .toList();
  }

  private static void copy(List<Variable> from, List<Variable> to) {
    List<Tensor> values = Variable.readAll(from);
    for (int i = 0; i < values.size(); i++) {
      to.get(i).assign(values.get(i));
    }
  }
}
