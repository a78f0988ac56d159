package dev.paceline.bench;

import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.Blocks;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.loss.Loss;
import dev.paceline.data.Dataset;
import dev.paceline.djl.DjlModel;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.examples.FashionMnist;
import dev.paceline.optim.Optimizer;
import dev.paceline.strategy.Strategy;
import dev.paceline.tensor.Shape;
import dev.paceline.train.Trainer;
import java.util.Arrays;
import org.jspecify.annotations.Nullable;

/** The Fashion-MNIST network that several workloads train. {@code BENCH_HIDDEN} sets its widths. */
final class Mlp {
  private Mlp() {}

  static Trainer trainer(Strategy strategy) {
    int[] hidden = parseHidden(System.getenv("BENCH_HIDDEN"));
    DjlModel model =
        DjlModel.of(() -> network(hidden), Loss::softmaxCrossEntropyLoss)
            .inputShapes(Shape.of(28, 28));
    return Trainer.of(model, strategy).optimizer(Optimizer.sgd(0.01).momentum(0.9));
  }

  static Dataset images() {
    return FashionMnist.images(Harness.data(), "train");
  }

  static int[] parseHidden(@Nullable String text) {
    if (text == null) {
      return new int[] {256, 128};
    }
    if (!text.matches("[1-9]\\d{0,3},[1-9]\\d{0,3}")) {
      throw new InvalidArgumentException(
          "BENCH_HIDDEN must be two widths from 1 to 9999, as in 256,128, not '" + text + "'");
    }
    return Arrays.stream(text.split(",", -1)).mapToInt(Integer::parseInt).toArray();
  }

  private static Block network(int[] hidden) {
    SequentialBlock layers = new SequentialBlock().add(Blocks.batchFlattenBlock());
    for (int width : hidden) {
      layers.add(Linear.builder().setUnits(width).build()).add(Activation.reluBlock());
    }
    return layers.add(Linear.builder().setUnits(10).build());
  }
}
