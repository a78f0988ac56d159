package dev.paceline.train.internal;

import static java.util.Objects.requireNonNull;

import dev.paceline.collective.ElasticGroup;
import dev.paceline.collective.ElasticLoop;
import dev.paceline.collective.ElasticLoop.Totals;
import dev.paceline.collective.ElasticVariable;
import dev.paceline.collective.MultiWorkerMirroredStrategy;
import dev.paceline.collective.Share;
import dev.paceline.data.Batch;
import dev.paceline.data.Dataset;
import dev.paceline.tensor.Tensor;
import dev.paceline.train.Evaluation;
import dev.paceline.train.FitResult;
import dev.paceline.train.FitResult.Ending;
import dev.paceline.train.LossSum;
import dev.paceline.train.Model;
import dev.paceline.train.Weights;
import java.util.HashMap;
import java.util.Map;
import java.util.function.Function;

/**
 * Trains on an {@link ElasticGroup}, with the same public calls that a custom loop has. The weights
 * live in the replica's own memory.
 *
 * <p>A worker that joins late runs this code from the top, so it branches only on what the group's
 * calls return, which is the same on every worker.
 */
final class MirroredBackend implements Backend {
  private final ElasticGroup group;
  private final Layout layout;
  private final Replica replica;
  private final String scope;
  private final Map<String, ElasticVariable> variables = new HashMap<>();

  /** Where early stopping keeps the best weights; empty until a fit asks for that. */
  private final Map<String, ElasticVariable> best = new HashMap<>();

  MirroredBackend(MultiWorkerMirroredStrategy strategy, Model model, Weights initial) {
    group = strategy.elastic();
    layout = Layout.of(initial);
    scope = group.newScope("trainer");
    replica = Replica.of(model, layout);
    strategy.onClose(replica::close);
    replica.load(initial);
    for (String name : layout.names()) {
      Layout.Spec spec = layout.spec(name);
      variables.put(
          name,
          group.variable(scope + name, spec.dtype(), spec.shape(), () -> replica.buffer(name)));
    }
  }

  @Override
  public FitResult fit(FitPlan plan) {
    if (plan.keepsBest() && best.isEmpty()) {
      for (String name : layout.names()) {
        Tensor zeros = Tensor.zeros(layout.spec(name).dtype(), layout.spec(name).shape());
        best.put(name, group.variable(scope + name + "#best", zeros));
      }
    }
    try (Dataset.Reader reader = plan.data().open()) {
      return new Fit(plan, reader).run();
    }
  }

  @Override
  public Evaluation evaluate(EvaluationPlan plan) {
    return evaluate(plan, Function.identity());
  }

  @Override
  public Weights weights() {
    return layout.weights(name -> variable(name).read());
  }

  private <R> R evaluate(EvaluationPlan plan, Function<Evaluation, R> onChief) {
    try (Dataset.Reader reader = plan.data().open()) {
      return group.<Tally, R>compute(
          plan.ranges(),
          range -> plan.measure(range, replica, reader),
          tallies -> onChief.apply(plan.finish(tallies)));
    }
  }

  private ElasticVariable variable(String name) {
    return requireNonNull(variables.get(name));
  }

  private static LossSum loss(Totals totals) {
    return new LossSum(totals.lossSum(), totals.denominator());
  }

  private final class Fit {
    private final FitPlan plan;
    private final Dataset.Reader reader;
    private final StepRunner runner;

    /** Called only from inside the group's calls, on whoever is then the chief. */
    private final FitMonitor monitor;

    private Progress progress = Progress.START;
    private Totals applied = Totals.ZERO;

    /** The epoch's loss when the steps last paused. With epoch callbacks they pause at each end. */
    private LossSum epochLoss = LossSum.ZERO;

    Fit(FitPlan plan, Dataset.Reader reader) {
      this.plan = plan;
      this.reader = reader;
      this.runner = new StepRunner(replica, layout, plan.recipe());
      this.monitor = new FitMonitor(plan, () -> true);
    }

    FitResult run() {
      ElasticLoop loop = loop();
      while (applied.steps() < plan.steps() && !progress.isStopped()) {
        ElasticLoop.Result result =
            loop.run(applied.steps(), plan.nextPause(applied.steps()), this::compute);
        applied = applied.plus(result.totals());
        epochLoss =
            plan.batchOf(applied.steps()) == 0
                ? LossSum.ZERO
                : epochLoss.plus(loss(result.totals()));
        if (result.stopped()) {
          progress = progress.stopped(Ending.STOPPED_BY_CALLBACK);
        } else if (plan.validatesAt(applied.steps())) {
          validate();
        }
      }
      if (plan.keepsBest() && progress.bestStep() > 0) {
        group.update(() -> best.forEach((name, kept) -> variable(name).assign(kept.read())));
      }
      return progress.result(applied.steps(), applied.examples());
    }

    private ElasticLoop loop() {
      Recipe recipe = plan.recipe();
      ElasticLoop loop =
          group
              .loop()
              .clipByGlobalNorm(recipe.maxNorm())
              .onStep(this::report)
              .describedAs("a fit on %s with step seed %x".formatted(plan.data(), recipe.seed()));
      recipe.optimizers().forEach((name, optimizer) -> loop.optimize(variable(name), optimizer));
      layout.state().keySet().forEach(name -> loop.average(variable(name)));
      return loop;
    }

    private void compute(Share share) {
      long step = share.step();
      Batch batch =
          reader.read(plan.epochOf(step), plan.batchOf(step), share.part(), share.parts());
      if (batch.size() == 0) {
        return;
      }
      Pass pass = runner.sum(batch, step, share.part());
      share.addLoss(pass.loss().sum(), pass.loss().denominator(), batch.size());
      pass.gradients().forEach((name, gradient) -> share.addGradient(variable(name), gradient));
      pass.state()
          .forEach(
              (name, rule) -> share.updateStatistic(variable(name), rule.keep(), rule.addend()));
    }

    private void report(ElasticLoop.Report report, Runnable stop) {
      monitor.adopt(progress);
      monitor.adopt(epochLoss.plus(loss(report.earlier())));
      monitor.stepApplied(
          report.step() + 1, report.step(), loss(report.totals()), report.totals().examples());
      if (monitor.progress().isStopped()) {
        stop.run();
      }
    }

    private void validate() {
      progress =
          evaluate(
              plan.validation().orElseThrow().evaluation(),
              evaluation -> {
                monitor.adopt(progress);
                monitor.validated(applied.steps(), evaluation);
                return monitor.progress();
              });
      if (plan.keepsBest() && progress.bestStep() == applied.steps()) {
        group.update(() -> best.forEach((name, kept) -> kept.assign(variable(name).read())));
      }
    }
  }
}
