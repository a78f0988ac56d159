package dev.paceline.train;

import dev.paceline.error.NotFoundException;
import java.io.Serializable;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Map;

/**
 * How a model did on every example of a dataset, each counted once.
 *
 * @param loss the model's mean loss
 * @param metrics results by {@linkplain Metric#name() name}; like the loss, NaN for no examples
 */
public record Evaluation(long examples, double loss, Map<String, Double> metrics)
    implements Serializable {
  /** The name under which {@link #metric} and {@link EarlyStopping} find the loss. */
  public static final String LOSS = "loss";

  public Evaluation {
    metrics = Collections.unmodifiableMap(new LinkedHashMap<>(metrics));
  }

  /** Returns the result of the metric of that name. */
  public double metric(String name) {
    if (name.equals(LOSS)) {
      return loss;
    }
    Double result = metrics.get(name);
    if (result == null) {
      throw new NotFoundException("no metric is named '" + name + "' among " + metrics.keySet());
    }
    return result;
  }
}
