package dev.paceline.djl;

import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.nn.norm.BatchNorm;
import ai.djl.nn.norm.Dropout;
import ai.djl.training.loss.Loss;
import dev.paceline.data.Batch;
import dev.paceline.tensor.Shape;
import dev.paceline.tensor.Tensor;

/** Small networks from four features to three classes, and data that they can learn. */
final class Networks {
  private Networks() {}

  static Block plain() {
    return new SequentialBlock().add(linear(8)).add(Activation.tanhBlock()).add(linear(3));
  }

  static Block normalised() {
    return new SequentialBlock()
        .add(BatchNorm.builder().optMomentum(0.75f).build())
        .add(linear(16))
        .add(Activation.reluBlock())
        .add(Dropout.builder().optRate(0.25f).build())
        .add(linear(3));
  }

  static Block linear(int units) {
    return Linear.builder().setUnits(units).build();
  }

  static DjlModel classifier(DjlModel.Factory<Block> block) {
    return DjlModel.of(block, Loss::softmaxCrossEntropyLoss).inputShapes(Shape.of(4));
  }

  static Batch examples(int count, long seed) {
    Tensor x = Tensor.randomNormal(seed, count, 4);
    return Batch.of("x", x).with("label", x.slice(1, 0, 3).argmax(1));
  }
}
