package dev.paceline.train.internal;

import dev.paceline.tensor.Shape;
import dev.paceline.train.Model;
import java.util.Map;

/** A model whose engine keeps weights in memory of its own, and sizes them from the inputs. */
public interface EngineModel extends Model {
  /** Whether {@link #initialWeights} works yet. */
  boolean knowsInputShapes();

  /**
   * Returns this model, sized for examples whose tensors have these shapes unless it already is.
   */
  EngineModel shapedBy(Map<String, Shape> exampleShapes);

  /** Returns a replica whose weights are undefined until they are written. */
  Replica newReplica();
}
