package dev.paceline.train;

import dev.paceline.data.Batch;
import dev.paceline.tensor.Tensor;
import java.io.Serializable;
import java.util.Map;

/**
 * A measure of a model's outputs, kept as state that merges so that workers can share the work.
 *
 * <p>States are merged in an order that depends on the dataset alone, so a result has the same bits
 * whatever the number of workers and whichever of them die.
 */
public interface Metric extends Serializable {
  /** The share of examples whose highest score, or sign of a single score, names the label. */
  static StandardMetric accuracy() {
    return new StandardMetric(StandardMetric.Kind.ACCURACY);
  }

  /**
   * The area under the ROC curve, for labels of 0 and 1.
   *
   * <p>Scores fall in 8,192 bins of equal width in log-odds, 1/256, from -16 to 16; scores beyond
   * share the outermost bins. A positive and a negative in one bin count as a tie, so the result is
   * off by at most half the share of such pairs. It is NaN unless both labels occur.
   */
  static StandardMetric auc() {
    return new StandardMetric(StandardMetric.Kind.AUC);
  }

  /** The mean cross-entropy in nats, for one score or one for each class. */
  static StandardMetric logLoss() {
    return new StandardMetric(StandardMetric.Kind.LOG_LOSS);
  }

  /** The squared error, averaged over each example's values and then over the examples. */
  static StandardMetric meanSquaredError() {
    return new StandardMetric(StandardMetric.Kind.MEAN_SQUARED_ERROR);
  }

  /** The name of the result in an {@link Evaluation}. */
  String name();

  /** Returns the state for one batch, which is never empty, and the model's outputs for it. */
  Tensor measure(Map<String, Tensor> outputs, Batch batch);

  /** Returns the state for the examples of both states. By default they are added. */
  default Tensor merge(Tensor earlier, Tensor later) {
    return earlier.add(later);
  }

  /** Returns the metric's value for a state. */
  double result(Tensor state);

  /** Which way is an improvement, for {@link EarlyStopping}. By default lower is better. */
  default boolean higherIsBetter() {
    return false;
  }
}
