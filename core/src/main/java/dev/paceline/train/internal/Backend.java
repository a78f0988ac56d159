package dev.paceline.train.internal;

import dev.paceline.checkpoint.AppliedSteps;
import dev.paceline.checkpoint.internal.Scope;
import dev.paceline.train.Evaluation;
import dev.paceline.train.Weights;
import java.util.List;
import java.util.Optional;

/**
 * Holds one trainer's weights and trains them, in the way of one strategy.
 *
 * <p>A backend decides where things run. {@link StepRunner} computes a step, {@link FitMonitor}
 * runs the callbacks and early stopping, and {@link EvaluationPlan} makes evaluation exact. Calls
 * come from one thread, though a callback may ask for an evaluation or the weights during a fit.
 */
public interface Backend {
  /** The fits so far, and the named steps that go with them. */
  record Position(List<FitRecord> fits, AppliedSteps applied) {}

  Scope scope();

  /** The fits so far, be they an earlier chief's. Empty until {@link #adopt} has been called. */
  Optional<List<FitRecord>> history();

  /** Takes these as the fits that the variables now hold. */
  void adopt(List<FitRecord> fits);

  /** Makes the variables in which early stopping keeps these weights. */
  void declareBest(List<String> weights);

  /** Loads variables, and this trainer's applied steps, leaving all else as it is. */
  void load(Stored checkpoint);

  /** Says what a copy of the state holds, which was taken just now and knows of these steps. */
  Position positionOf(AppliedSteps copied);

  /** Whether servers can lose the weights while this process lives on. */
  boolean hasServers();

  /** Takes the newest fit, or a new one, from where it stands to its end. */
  FitRecord fit(FitPlan plan, FitRecord from, Saver saver);

  Evaluation evaluate(EvaluationPlan plan);

  /** Returns a copy of the present weights. */
  Weights weights();

  /** The name of a fit's steps, under every strategy. */
  static String sequence(Scope scope, int ordinal) {
    return scope.prefix() + "fit-" + ordinal;
  }
}
