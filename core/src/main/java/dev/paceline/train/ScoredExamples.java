package dev.paceline.train;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.Tensor;

/** A batch's scores beside its labels, read one example at a time by the built-in metrics. */
final class ScoredExamples {
  /** Keeps the logarithm of a probability that rounded to 0 or 1 finite. */
  private static final double LEAST_PROBABILITY = 1e-15;

  private final String metric;
  private final Tensor scoreTensor;
  private final Tensor labelTensor;
  private final double[] scores;
  private final double[] labels;
  private final int width;
  private final int labelWidth;
  private final boolean probabilities;

  ScoredExamples(String metric, Tensor scores, Tensor labels, boolean probabilities) {
    this.metric = metric;
    this.scoreTensor = scores;
    this.labelTensor = labels;
    this.probabilities = probabilities;
    long rows = labels.shape().dim(0);
    if (scores.size() == 0 || scores.shape().rank() == 0 || scores.shape().dim(0) != rows) {
      throw mismatch();
    }
    this.scores = scores.toDoubleArray();
    this.labels = labels.toDoubleArray();
    this.width = (int) (scores.size() / rows);
    this.labelWidth = (int) (labels.size() / rows);
  }

  boolean isCorrect(int row) {
    requireOneRowOfClasses();
    if (width == 1) {
      double logOdds = logOdds(row);
      return (logOdds > 0) == (positiveShare(row) > 0.5) && !Double.isNaN(logOdds);
    }
    int expected = labelWidth == 1 ? classIndex(row) : largest(labels, row);
    return largest(scores, row) == expected && !Double.isNaN(scores[row * width + expected]);
  }

  double crossEntropy(int row) {
    requireOneRowOfClasses();
    if (width == 1) {
      double logOdds = logOdds(row);
      double softplus = Math.max(logOdds, 0) + Math.log1p(Math.exp(-Math.abs(logOdds)));
      return softplus - positiveShare(row) * logOdds;
    }
    double logTotal = probabilities ? 0 : logSumExp(row);
    if (labelWidth == 1) {
      return logTotal - logit(row, classIndex(row));
    }
    double loss = 0;
    for (int column = 0; column < width; column++) {
      double share = labels[row * width + column];
      loss += share == 0 ? 0 : share * (logTotal - logit(row, column));
    }
    return loss;
  }

  double squaredError(int row) {
    if (labelWidth != width) {
      throw mismatch();
    }
    double sum = 0;
    for (int i = row * width; i < (row + 1) * width; i++) {
      sum += (scores[i] - labels[i]) * (scores[i] - labels[i]);
    }
    return sum / width;
  }

  /** The log-odds of class 1, from a single score or from those of two classes. */
  double logOdds(int row) {
    if (width > 2) {
      throw new InvalidArgumentException(
          metric + " needs one or two scores for each example, not " + scoreTensor.shape());
    }
    if (width == 2) {
      return logit(row, 1) - logit(row, 0);
    }
    return probabilities ? logit(row, 0) - clampedLog(1 - scores[row]) : scores[row];
  }

  /** How far an example of a two-class problem belongs to class 1: usually 0 or 1. */
  double positiveShare(int row) {
    requireOneRowOfClasses();
    double label = labels[(row + 1) * labelWidth - 1];
    if (!(label >= 0 && label <= 1)) {
      throw new InvalidArgumentException(metric + " needs labels from 0 to 1, but got " + label);
    }
    return label;
  }

  private double logit(int row, int column) {
    double score = scores[row * width + column];
    if (!probabilities) {
      return score;
    }
    if (score < 0 || score > 1) {
      throw new InvalidArgumentException(metric + " expects probabilities, but got " + score);
    }
    return clampedLog(score);
  }

  private static double clampedLog(double probability) {
    return Math.log(Math.max(probability, LEAST_PROBABILITY));
  }

  private double logSumExp(int row) {
    double max = scores[row * width + largest(scores, row)];
    double sum = 0;
    for (int column = 0; column < width; column++) {
      sum += Math.exp(scores[row * width + column] - max);
    }
    return max + Math.log(sum);
  }

  private int classIndex(int row) {
    double label = labels[row];
    if (!(label >= 0 && label < width) || label != Math.rint(label)) {
      throw new InvalidArgumentException(
          "%s needs labels from 0 to %d, but got %s".formatted(metric, width - 1, label));
    }
    return (int) label;
  }

  private int largest(double[] values, int row) {
    int best = 0;
    for (int column = 1; column < width; column++) {
      if (values[row * width + column] > values[row * width + best]) {
        best = column;
      }
    }
    return best;
  }

  private void requireOneRowOfClasses() {
    int rank = scoreTensor.shape().rank();
    boolean flat = rank == 1 || scoreTensor.shape().dim(rank - 1) == width;
    if (!flat || (labelWidth != 1 && labelWidth != width)) {
      throw mismatch();
    }
  }

  private InvalidArgumentException mismatch() {
    return new InvalidArgumentException(
        "%s cannot compare an output of shape %s with labels of shape %s"
            .formatted(metric, scoreTensor.shape(), labelTensor.shape()));
  }
}
