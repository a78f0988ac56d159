package dev.paceline.train.internal.ps;

import dev.paceline.ps.ClusterCoordinator;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.ps.PerWorker;
import dev.paceline.train.Evaluation;
import dev.paceline.train.FitResult;
import dev.paceline.train.Model;
import dev.paceline.train.Weights;
import dev.paceline.train.internal.Backend;
import dev.paceline.train.internal.EvaluationPlan;
import dev.paceline.train.internal.FitPlan;
import java.util.Set;

/**
 * Keeps a trainer's weights on parameter servers, and has workers update them asynchronously.
 *
 * <p>Names come from the coordinator's counters ({@code model-0/...}, {@code fit-0}), which count
 * the same way each time a program runs. A restarted chief thus finds its variables and its steps.
 */
public final class ServerBackend implements Backend {
  private final ParameterServerStrategy strategy;
  private final ClusterCoordinator coordinator;
  private final StoredModel model;

  public ServerBackend(ParameterServerStrategy strategy, Model model, Weights initial) {
    this.strategy = strategy;
    this.coordinator = strategy.coordinator();
    this.model = StoredModel.create(strategy, coordinator.nextSequence("model"), model, initial);
  }

  @Override
  public FitResult fit(FitPlan plan) {
    try (ServerFit fit = new ServerFit(strategy, model, plan)) {
      return fit.run();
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
}
