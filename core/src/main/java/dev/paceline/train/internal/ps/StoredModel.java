package dev.paceline.train.internal.ps;

import dev.paceline.strategy.Strategy;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import dev.paceline.train.Model;
import dev.paceline.train.Weights;
import dev.paceline.train.internal.Layout;
import java.io.Serializable;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** A model and the variables that hold its weights, each named by the prefix and its weight. */
record StoredModel(String prefix, Model model, Layout layout, Map<String, Variable> byName)
    implements Serializable {
  static StoredModel create(Strategy strategy, String prefix, Model model, Weights initial) {
    Map<String, Variable> variables = new HashMap<>();
    initial
        .all()
        .forEach((name, value) -> variables.put(name, strategy.variable(prefix + name, value)));
    return new StoredModel(prefix, model, Layout.of(initial), Map.copyOf(variables));
  }

  Variable variable(String name) {
    return Objects.requireNonNull(byName.get(name), name);
  }

  List<Variable> variables(List<String> names) {
    return names.stream().map(this::variable).toList();
  }

  Weights read() {
    List<String> names = layout.names();
    List<Tensor> values = Variable.readAll(variables(names));
    return layout.weights(name -> values.get(names.indexOf(name)));
  }
}
