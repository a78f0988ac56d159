package dev.paceline.monitor.internal;

import java.util.LinkedHashMap;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The sum of some consecutive steps. */
final class Span {
  long steps;
  long examples;
  long lastStep;
  private double lossSum;
  private long lossExamples;
  private final long[] nanos = new long[Stopwatch.PHASES];

  void add(long step, double loss, long batch, long[] phaseNanos) {
    steps++;
    examples += batch;
    lastStep = step;
    // A batch whose weights are all zero has no loss, and must not blank out its neighbours'.
    if (Double.isFinite(loss)) {
      lossSum += loss * batch;
      lossExamples += batch;
    }
    addTimes(phaseNanos);
  }

  void add(Span later) {
    steps += later.steps;
    examples += later.examples;
    lastStep = later.steps > 0 ? later.lastStep : lastStep;
    lossSum += later.lossSum;
    lossExamples += later.lossExamples;
    addTimes(later.nanos);
  }

  @Nullable Double meanLoss() {
    double mean = lossSum / lossExamples;
    return Double.isFinite(mean) ? mean : null;
  }

  @SuppressWarnings("EnumOrdinal")
  double seconds(Phase phase) {
    return nanos[phase.ordinal()] / 1e9;
  }

  /** The mean milliseconds of a step in each phase that took any. */
  Map<String, Double> millisPerStep() {
    Map<String, Double> millis = new LinkedHashMap<>();
    for (Phase phase : Phase.values()) {
      if (seconds(phase) > 0) {
        millis.put(phase.label(), seconds(phase) * 1e3 / steps);
      }
    }
    return millis;
  }

  private void addTimes(long[] more) {
    for (int phase = 0; phase < more.length; phase++) {
      nanos[phase] += more[phase];
    }
  }
}
