package dev.paceline.checkpoint;

import dev.paceline.error.InvalidArgumentException;
import java.io.Serializable;
import java.util.Collections;
import java.util.Map;
import java.util.TreeMap;

/**
 * Where in the run a checkpoint stands.
 *
 * @param step how many steps the run has taken
 * @param applied the named steps that parameter servers skip after a restore
 * @param metrics such as a validation loss, by which a manager can keep the best checkpoint
 */
public record SavePoint(long step, AppliedSteps applied, Map<String, Double> metrics)
    implements Serializable {
  /** Copies the map. */
  public SavePoint {
    if (step < 0) {
      throw new InvalidArgumentException("a checkpoint's step cannot be " + step);
    }
    metrics = Collections.unmodifiableMap(new TreeMap<>(Map.copyOf(metrics)));
  }
}
