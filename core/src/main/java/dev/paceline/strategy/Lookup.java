package dev.paceline.strategy;

import dev.paceline.tensor.SparseRows;
import dev.paceline.tensor.Tensor;

/** Rows from an {@link EmbeddingTable}, and the way back from their gradient to their ids. */
public interface Lookup {
  /** The float32 rows, with the table's width as their last axis. */
  Tensor values();

  /** Turns a gradient with the type and shape of {@link #values} into one row for each id. */
  SparseRows gradient(Tensor ofValues);
}
