package dev.paceline.cli.chaos;

import java.time.Duration;
import java.util.Map;
import java.util.Optional;

/**
 * How a run went.
 *
 * @param survived the faults after which training went on
 * @param time from the first step to the last, or to the breakdown
 * @param trainingShare the part of that time which is not in a stall
 * @param violations the first evidence of each kind
 * @param breakdown why the job did not reach its end, in which case its weights are not checked
 */
public record Outcome(
    int faults,
    int survived,
    long steps,
    Duration time,
    double trainingShare,
    Duration longestStall,
    Map<Violation, String> violations,
    Optional<String> breakdown) {
  public boolean passed() {
    return violations.isEmpty() && breakdown.isEmpty();
  }
}
