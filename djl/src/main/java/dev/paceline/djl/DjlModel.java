package dev.paceline.djl;

import ai.djl.ndarray.NDManager;
import ai.djl.nn.Block;
import ai.djl.training.loss.Loss;
import dev.paceline.data.Batch;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.Shape;
import dev.paceline.tensor.Tensor;
import dev.paceline.train.Gradient;
import dev.paceline.train.Gradients;
import dev.paceline.train.LossSum;
import dev.paceline.train.StepContext;
import dev.paceline.train.Weights;
import dev.paceline.train.internal.EngineModel;
import dev.paceline.train.internal.Pass;
import dev.paceline.train.internal.Replica;
import java.io.Serializable;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/**
 * A DJL block and loss as a {@link dev.paceline.train.Model}.
 *
 * {@snippet :
 * Model model = DjlModel.of(Shop::network, Loss::softmaxCrossEntropyLoss);
 * }
 *
 * <p>By default the labels are the batch's {@code label}, {@code labels}, {@code target} or {@code
 * y}, the input is its one other tensor, and the block is sized from the first data that a trainer
 * sees. Weights have DJL's names, such as {@code 02Linear_weight}, and its layout: [out, in].
 */
public final class DjlModel implements EngineModel {
  /** Makes a new object on each call, on whichever task needs one. */
  @FunctionalInterface
  public interface Factory<T> extends Serializable {
    /** Returns an object that shares nothing with earlier ones. */
    T create();
  }

  static {
    // As early as possible, in case the program goes on to use DJL directly.
    OfflineSwitches.setProperties();
  }

  private final Factory<? extends Block> block;
  private final Factory<? extends Loss> loss;
  private final Signature signature;

  private DjlModel(
      Factory<? extends Block> block, Factory<? extends Loss> loss, Signature signature) {
    this.block = block;
    this.loss = loss;
    this.signature = signature;
  }

  /** Returns a model of a block and a loss that, like DJL's own, is a mean over the examples. */
  public static DjlModel of(Factory<? extends Block> block, Factory<? extends Loss> loss) {
    return new DjlModel(block, loss, Signature.DEFAULT);
  }

  /** Names the batch's tensors that the block takes, in order. */
  public DjlModel inputs(String... names) {
    return new DjlModel(block, loss, signature.withInputs(List.of(names)));
  }

  /** Names the batch's tensors that the loss takes as labels, in order. They may be inputs too. */
  public DjlModel labels(String... names) {
    return new DjlModel(block, loss, signature.withLabels(List.of(names)));
  }

  /**
   * Names the block's outputs, in order. By default one is {@code output}, and several are {@code
   * output0}, {@code output1} and so on.
   */
  public DjlModel outputs(String... names) {
    return new DjlModel(block, loss, signature.withOutputs(List.of(names)));
  }

  /** Gives the shape of one example for each input, so that weights can be made without data. */
  public DjlModel inputShapes(Shape... shapes) {
    return new DjlModel(block, loss, signature.withShapes(List.of(shapes)));
  }

  @Override
  public Weights initialWeights(long seed) {
    Torch.load();
    Block first = block.create();
    if (first.equals(block.create())) {
      throw new InvalidArgumentException("the block's factory must make a new block on each call");
    }
    try (DjlReplica replica = new DjlReplica(block, loss, signature, seed)) {
      return replica.weights();
    }
  }

  /** {@inheritDoc} Each call builds the block anew, which a trainer does not. */
  @Override
  public Gradients gradients(Weights weights, Batch batch, StepContext step) {
    try (Replica replica = newReplica()) {
      replica.load(weights);
      Pass pass = replica.train(batch, step, Replica.Reduction.SUM);
      // The loan never ends, because this replica makes no other pass.
      Map<String, Gradient> gradients = new HashMap<>();
      pass.gradients().forEach((name, values) -> gradients.put(name, new Gradient.Dense(values)));
      return new Gradients(pass.loss(), gradients, pass.state());
    }
  }

  /** {@inheritDoc} Each call builds the block anew, which a predictor does not. */
  @Override
  public Map<String, Tensor> predict(Weights weights, Batch batch) {
    try (Replica replica = newReplica()) {
      replica.load(weights);
      return replica.predict(batch);
    }
  }

  @Override
  public LossSum loss(Map<String, Tensor> outputs, Batch batch) {
    try (NDManager scope = Torch.newManager()) {
      return new Objective(loss.create(), signature).valueOf(scope, outputs, batch);
    }
  }

  /** For Paceline's own use. */
  @Override
  public boolean knowsInputShapes() {
    return !signature.shapes().isEmpty();
  }

  /** For Paceline's own use. */
  @Override
  public DjlModel shapedBy(Map<String, Shape> exampleShapes) {
    return knowsInputShapes() ? this : new DjlModel(block, loss, signature.shapedBy(exampleShapes));
  }

  /** For Paceline's own use. */
  @Override
  public Replica newReplica() {
    return new DjlReplica(block, loss, signature, 0);
  }
}
