package dev.paceline.train;

import dev.paceline.tensor.Tensor;

/** The gradient of one parameter. */
public sealed interface Gradient {
  /** A gradient with the parameter's type and shape. */
  record Dense(Tensor values) implements Gradient {}

  /**
   * A gradient that is zero outside some rows.
   *
   * @param rows a vector of int32 or int64 indices on axis 0; those that repeat add up
   * @param values one row of the gradient for each index
   */
  record Sparse(Tensor rows, Tensor values) implements Gradient {}
}
