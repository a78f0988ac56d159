package dev.paceline.train;

import dev.paceline.data.Batch;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.Tensor;
import dev.paceline.train.internal.Columns;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/**
 * A built-in {@link Metric}. All honour example weights.
 *
 * <p>By default it reads the model's only output, takes its values for logits, and finds the labels
 * under {@code label}, {@code labels}, {@code target} or {@code y}. Labels of several classes are
 * indices or one-hot rows.
 */
public final class StandardMetric implements Metric {
  enum Kind {
    ACCURACY("accuracy"),
    AUC("auc"),
    LOG_LOSS("logLoss"),
    MEAN_SQUARED_ERROR("meanSquaredError");

    private final String defaultName;

    Kind(String defaultName) {
      this.defaultName = defaultName;
    }
  }

  private final Kind kind;
  private final String name;
  private final @Nullable String output;
  private final @Nullable String label;
  private final boolean probabilities;

  StandardMetric(Kind kind) {
    this(kind, kind.defaultName, null, null, false);
  }

  private StandardMetric(
      Kind kind,
      String name,
      @Nullable String output,
      @Nullable String label,
      boolean probabilities) {
    this.kind = kind;
    this.name = name;
    this.output = output;
    this.label = label;
    this.probabilities = probabilities;
  }

  /** Returns this metric under another name. */
  public StandardMetric named(String name) {
    return new StandardMetric(kind, name, output, label, probabilities);
  }

  /** Returns this metric of the model's output of that name. */
  public StandardMetric output(String output) {
    return new StandardMetric(kind, name, output, label, probabilities);
  }

  /** Returns this metric against the batch's tensor of that name. */
  public StandardMetric label(String label) {
    return new StandardMetric(kind, name, output, label, probabilities);
  }

  /** Returns this metric for an output that holds probabilities rather than logits. */
  public StandardMetric fromProbabilities() {
    return new StandardMetric(kind, name, output, label, true);
  }

  @Override
  public String name() {
    return name;
  }

  @Override
  public Tensor measure(Map<String, Tensor> outputs, Batch batch) {
    Tensor labels = batch.get(label != null ? label : Columns.label(batch.names()));
    var examples = new ScoredExamples(name, scores(outputs), labels, probabilities);
    double[] weights = Columns.exampleWeights(batch);
    if (kind == Kind.AUC) {
      return RocHistogram.of(examples, weights);
    }
    double sum = 0;
    double totalWeight = 0;
    for (int row = 0; row < weights.length; row++) {
      // Padding has no weight, and may have no valid label either.
      if (weights[row] != 0) {
        sum += weights[row] * valueOf(examples, row);
        totalWeight += weights[row];
      }
    }
    return Tensor.of(new double[] {sum, totalWeight});
  }

  @Override
  public double result(Tensor state) {
    double[] values = state.toDoubleArray();
    return kind == Kind.AUC ? RocHistogram.area(values) : values[0] / values[1];
  }

  @Override
  public boolean higherIsBetter() {
    return kind == Kind.ACCURACY || kind == Kind.AUC;
  }

  @Override
  public String toString() {
    return name;
  }

  private double valueOf(ScoredExamples examples, int row) {
    return switch (kind) {
      case ACCURACY -> examples.isCorrect(row) ? 1 : 0;
      case LOG_LOSS -> examples.crossEntropy(row);
      case MEAN_SQUARED_ERROR -> examples.squaredError(row);
      case AUC -> throw new AssertionError("AUC is not a mean over examples");
    };
  }

  private Tensor scores(Map<String, Tensor> outputs) {
    if (output == null && outputs.size() == 1) {
      return outputs.values().iterator().next();
    }
    Tensor scores = output == null ? null : outputs.get(output);
    if (scores == null) {
      throw new InvalidArgumentException(
          "%s needs output(...) to name one of the model's outputs %s%s"
              .formatted(name, outputs.keySet(), output == null ? "" : ", not '" + output + "'"));
    }
    return scores;
  }
}
