package dev.paceline.train;

import dev.paceline.tensor.Tensor;

/**
 * The state of {@link Metric#auc}: the weight of negatives and of positives in each bin of scores.
 * Bins are even in log-odds rather than in probability, which would put all scores of a rare event
 * in the first few.
 */
final class RocHistogram {
  private static final int BINS = 8192;
  private static final double MAX_LOG_ODDS = 16;

  private RocHistogram() {}

  static Tensor of(ScoredExamples examples, double[] weights) {
    double[] counts = new double[2 * BINS];
    for (int row = 0; row < weights.length; row++) {
      if (weights[row] == 0) {
        continue;
      }
      double logOdds = examples.logOdds(row);
      double position = (logOdds + MAX_LOG_ODDS) * BINS / (2 * MAX_LOG_ODDS);
      int bin = Math.clamp((long) position, 0, BINS - 1);
      // A score that is no number has no rank, and must not pass for a low one.
      double weight = Double.isNaN(logOdds) ? Double.NaN : weights[row];
      double positive = examples.positiveShare(row);
      counts[2 * bin] += weight * (1 - positive);
      counts[2 * bin + 1] += weight * positive;
    }
    return Tensor.of(counts, BINS, 2);
  }

  static double area(double[] counts) {
    double negatives = 0;
    double positives = 0;
    double orderedPairs = 0;
    for (int bin = 0; bin < BINS; bin++) {
      orderedPairs += counts[2 * bin + 1] * (negatives + counts[2 * bin] / 2);
      negatives += counts[2 * bin];
      positives += counts[2 * bin + 1];
    }
    return orderedPairs / (negatives * positives);
  }
}
