package dev.paceline.examples;

import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.Blocks;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.convolutional.Conv2d;
import ai.djl.nn.core.Linear;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.nn.norm.Dropout;
import ai.djl.nn.pooling.Pool;
import ai.djl.training.loss.Loss;
import dev.paceline.Paceline;
import dev.paceline.data.Dataset;
import dev.paceline.data.Idx;
import dev.paceline.djl.DjlModel;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.optim.Optimizer;
import dev.paceline.optim.Schedule;
import dev.paceline.strategy.Strategy;
import dev.paceline.tensor.DType;
import dev.paceline.train.Metric;
import dev.paceline.train.Trainer;
import java.nio.file.Path;

/**
 * Trains a convolutional network with batch norm and dropout on Fashion-MNIST.
 *
 * <pre>./paceline launch ConvNet.java examples/data/fashion-mnist-sample 5</pre>
 */
public final class ConvNet {
  private ConvNet() {}

  public static void main(String[] args) {
    if (args.length != 2 || !args[1].matches("[1-9]\\d{0,5}")) {
      throw new InvalidArgumentException("usage: ConvNet DATA_FOLDER EPOCHS");
    }
    Path folder = Path.of(args[0]);
    int epochs = Integer.parseInt(args[1]);
    try (Strategy strategy = Paceline.strategy()) {
      Dataset train = images(folder, "train").shuffle(0).batch(64);
      Trainer.of(DjlModel.of(ConvNet::network, Loss::softmaxCrossEntropyLoss), strategy)
          .optimizer(Optimizer.adam(Schedule.cosine(2e-3, epochs * train.batchesPerEpoch())))
          .metrics(Metric.accuracy())
          .validation(images(folder, "t10k").batch(250))
          .onValidation(
              (seen, _) ->
                  System.out.printf(
                      "step %d: accuracy %.4f%n",
                      seen.step(), seen.evaluation().metric("accuracy")))
          .fit(train, epochs);
    }
  }

  private static Block network() {
    return new SequentialBlock()
        .add(halving(16))
        .add(halving(32))
        .add(Blocks.batchFlattenBlock())
        .add(Dropout.builder().optRate(0.25f).build())
        .add(Linear.builder().setUnits(10).build());
  }

  /** Halves an image's height and width. */
  private static Block halving(int filters) {
    return new SequentialBlock()
        .add(
            Conv2d.builder()
                .setFilters(filters)
                .setKernelShape(new Shape(3, 3))
                .optPadding(new Shape(1, 1))
                .optBias(false)
                .build())
        .add(BatchNorm.builder().build())
        .add(Activation.reluBlock())
        .add(Pool.maxPool2dBlock(new Shape(2, 2)));
  }

  private static Dataset images(Path folder, String split) {
    return Dataset.of(
            Idx.of("image", folder.resolve(split + "-images-idx3-ubyte.gz"))
                .with("label", folder.resolve(split + "-labels-idx1-ubyte.gz")))
        .mapVectorized(
            batch ->
                batch.with(
                    "image",
                    batch
                        .get("image")
                        .cast(DType.FLOAT32)
                        .div(255)
                        .reshape(batch.size(), 1, 28, 28)));
  }
}
