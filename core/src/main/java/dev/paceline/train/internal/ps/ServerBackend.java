package dev.paceline.train.internal.ps;

import dev.paceline.checkpoint.AppliedSteps;
import dev.paceline.checkpoint.internal.Keeper;
import dev.paceline.checkpoint.internal.Scope;
import dev.paceline.ps.ClusterCoordinator;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.ps.PerWorker;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import dev.paceline.train.Evaluation;
import dev.paceline.train.Model;
import dev.paceline.train.Weights;
import dev.paceline.train.internal.Backend;
import dev.paceline.train.internal.EvaluationPlan;
import dev.paceline.train.internal.FitPlan;
import dev.paceline.train.internal.FitRecord;
import dev.paceline.train.internal.Layout;
import dev.paceline.train.internal.Saver;
import dev.paceline.train.internal.Stored;
import dev.paceline.train.internal.Tables;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Keeps a trainer's weights on parameter servers, and has workers update them asynchronously.
 *
 * <p>Names come from counters that count the same way each time a program runs, and all that the
 * chief must remember is on the servers. A restarted chief thus finds its variables and its steps.
 */
public final class ServerBackend implements Backend {
  private static final long NOT_ADOPTED = -1;

  private final ParameterServerStrategy strategy;
  private final ClusterCoordinator coordinator;
  private final StoredModel model;
  private final Scope scope;

  /** How many fits have a record. It is written last, so a chief may die at any point before. */
  private final Variable fitCount;

  private @Nullable ServerFit running;

  public ServerBackend(ParameterServerStrategy strategy, Model model, Weights initial) {
    this.strategy = strategy;
    this.coordinator = strategy.coordinator();
    // As the mirrored strategy names them, so that each can resume from the other's checkpoints.
    String trainer = coordinator.nextSequence("trainer");
    this.scope =
        new Scope(
            trainer.equals("trainer-0") ? "" : trainer + "/",
            Tables.namesWith(model, Layout.of(initial)));
    this.model = StoredModel.create(strategy, scope.prefix(), model, initial);
    this.fitCount = strategy.variable(scope.prefix() + "#fits", Tensor.scalar(NOT_ADOPTED));
  }

  @Override
  public Scope scope() {
    return scope;
  }

  @Override
  public Optional<List<FitRecord>> history() {
    long count = fitCount.read().longValue();
    return count == NOT_ADOPTED
        ? Optional.empty()
        : Optional.of(IntStream.range(0, (int) count).mapToObj(fit -> stored(fit).read()).toList());
  }

  @Override
  public void adopt(List<FitRecord> fits) {
    for (int ordinal = 0; ordinal < fits.size(); ordinal++) {
      stored(ordinal).write(fits.get(ordinal));
    }
    fitCount.assign(Tensor.scalar((long) fits.size()));
  }

  @Override
  public void declareBest(List<String> weights) {
    var _ = best(weights);
  }

  @Override
  public void load(Stored checkpoint) {
    AppliedSteps others;
    try (Keeper.Cut present = Keeper.INSIDE.of(strategy).cut()) {
      others = present.applied();
    }
    Keeper.INSIDE.of(strategy).load(checkpoint.plan(scope, checkpoint.appliedOver(others, scope)));
  }

  @Override
  public Position positionOf(AppliedSteps copied) {
    return new Position(
        running == null ? history().orElseThrow() : running.catchUpWith(copied), copied);
  }

  @Override
  public boolean hasServers() {
    return true;
  }

  @Override
  public FitRecord fit(FitPlan plan, FitRecord from, Saver saver) {
    strategy.markUnfinished(true);
    List<FitRecord> history = history().orElseThrow();
    StoredFit stored = stored(plan.ordinal());
    if (plan.ordinal() == history.size()) {
      stored.write(from);
      fitCount.assignAdd(1);
    }
    List<String> kept = plan.keptWeights(model.layout());
    var state =
        new ServerFit.State(
            history.subList(0, plan.ordinal()), stored, model, model.variables(kept), best(kept));
    try (ServerFit fit = new ServerFit(strategy, state, plan, from, saver)) {
      running = fit;
      FitRecord result = fit.run();
      strategy.markUnfinished(false);
      return result;
    } finally {
      running = null;
    }
  }

  @Override
  public Evaluation evaluate(EvaluationPlan plan) {
    StoredModel shipped = model;
    try (PerWorker<WorkerEvaluation> workers =
        coordinator.perWorker(
            () -> new WorkerEvaluation(new WorkerReplica(shipped, Set.of()), plan))) {
      return InFlight.evaluate(coordinator, plan, range -> () -> workers.get().measure(range, 0));
    }
  }

  @Override
  public Weights weights() {
    return model.read();
  }

  private StoredFit stored(int ordinal) {
    return StoredFit.declare(strategy, Backend.sequence(scope, ordinal));
  }

  private List<Variable> best(List<String> weights) {
    return weights.stream()
        .map(
            name -> {
              Layout.Spec spec = model.layout().spec(name);
              return strategy.variable(
                  scope.best(name), () -> Tensor.zeros(spec.dtype(), spec.shape()));
            })
        .toList();
  }
}
