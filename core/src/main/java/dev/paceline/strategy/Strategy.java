package dev.paceline.strategy;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.Tensor;
import java.util.function.Supplier;

/** Decides where variables live and where the work on them runs. */
public interface Strategy extends AutoCloseable {
  /**
   * Returns the variable of this name. If the job has none yet, it is created with the
   * initializer's value; otherwise the initializer is not called.
   */
  Variable variable(String name, Supplier<Tensor> initializer);

  /**
   * Returns the variable of this name, creating it with this value if the job has none yet.
   *
   * @throws InvalidArgumentException if it exists with another type or shape
   */
  default Variable variable(String name, Tensor initial) {
    Variable variable = variable(name, () -> initial);
    if (variable.dtype() != initial.dtype() || !variable.shape().equals(initial.shape())) {
      throw new InvalidArgumentException(
          "variable '%s' already exists as %s %s, not %s %s"
              .formatted(
                  name, variable.dtype(), variable.shape(), initial.dtype(), initial.shape()));
    }
    return variable;
  }

  /** Whether this process is the one that reports, runs callbacks and exports. */
  boolean isChief();

  /** Ends this process's part in the job, and releases its threads and sockets. */
  @Override
  void close();
}
