package dev.paceline.train.internal;

import dev.paceline.train.Evaluation;
import dev.paceline.train.FitResult;
import dev.paceline.train.Weights;

/**
 * Holds one trainer's weights and trains them, in the way of one strategy.
 *
 * <p>A backend decides where things run. {@link StepRunner} computes a step, {@link FitMonitor}
 * runs the callbacks and early stopping, and {@link EvaluationPlan} makes evaluation exact. Calls
 * come from one thread, though a callback may ask for an evaluation or the weights during a fit.
 */
public interface Backend {
  /** Trains on from the present weights and optimizer state. */
  FitResult fit(FitPlan plan);

  Evaluation evaluate(EvaluationPlan plan);

  /** Returns a copy of the present weights. */
  Weights weights();
}
