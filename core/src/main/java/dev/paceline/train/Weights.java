package dev.paceline.train;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.NotFoundException;
import dev.paceline.tensor.Tensor;
import java.io.Serializable;
import java.util.Collections;
import java.util.Map;
import java.util.TreeMap;

/**
 * A model's tensors, sorted by name.
 *
 * @param parameters what optimizers change
 * @param state what only a {@link StateUpdate} changes, such as running statistics
 */
public record Weights(Map<String, Tensor> parameters, Map<String, Tensor> state)
    implements Serializable {
  public Weights {
    parameters = Collections.unmodifiableMap(new TreeMap<>(parameters));
    state = Collections.unmodifiableMap(new TreeMap<>(state));
    for (String name : state.keySet()) {
      if (parameters.containsKey(name)) {
        throw new InvalidArgumentException("'" + name + "' is both a parameter and state");
      }
    }
  }

  /** Returns the weights of a model that has no state. */
  public static Weights of(Map<String, Tensor> parameters) {
    return new Weights(parameters, Map.of());
  }

  /** Returns the parameter or state of that name. */
  public Tensor get(String name) {
    Tensor value = parameters.containsKey(name) ? parameters.get(name) : state.get(name);
    if (value == null) {
      throw new NotFoundException("no weight is named '" + name + "'; there are " + all().keySet());
    }
    return value;
  }

  /** Returns the parameters and the state together. */
  public Map<String, Tensor> all() {
    Map<String, Tensor> all = new TreeMap<>(parameters);
    all.putAll(state);
    return Collections.unmodifiableMap(all);
  }
}
