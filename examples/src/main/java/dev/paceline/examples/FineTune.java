package dev.paceline.examples;

import ai.djl.training.loss.Loss;
import dev.paceline.Paceline;
import dev.paceline.checkpoint.CheckpointManager;
import dev.paceline.data.Dataset;
import dev.paceline.data.Idx;
import dev.paceline.djl.DjlModel;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.optim.Optimizer;
import dev.paceline.optim.ParameterGroups;
import dev.paceline.optim.Schedule;
import dev.paceline.strategy.Strategy;
import dev.paceline.train.EarlyStopping;
import dev.paceline.train.Evaluation;
import dev.paceline.train.FitResult;
import dev.paceline.train.Metric;
import dev.paceline.train.Trainer;
import java.nio.file.Path;

/**
 * Fine-tunes a network from PyTorch on Fashion-MNIST, until its validation loss stops falling.
 * {@code examples/pytorch/pretrain.py} made the module.
 *
 * <pre>
 * ./paceline launch --ps 1 FineTune.java \
 *     examples/pytorch/pretrained.pt examples/data/fashion-mnist-sample run
 * </pre>
 */
public final class FineTune {
  private static final int MAX_EPOCHS = 30;

  private FineTune() {}

  public static void main(String[] args) {
    if (args.length != 3) {
      throw new InvalidArgumentException("usage: FineTune MODULE DATA_FOLDER RUN_FOLDER");
    }
    Path data = Path.of(args[1]);
    Path run = Path.of(args[2]);
    try (Strategy strategy = Paceline.strategy()) {
      Dataset train = images(data, "train").shuffle(0).batch(64);
      Dataset validation = images(data, "t10k").batch(250);
      long epoch = train.batchesPerEpoch();
      // The new head learns quickly, the features gently, and the stem not at all.
      ParameterGroups groups =
          ParameterGroups.of(Optimizer.adamW(Schedule.constant(1e-2).withWarmUp(epoch)))
              .with("features.*", Optimizer.adamW(Schedule.constant(1e-3).withWarmUp(epoch)))
              .freeze("stem.*");

      Trainer trainer =
          Trainer.of(
                  DjlModel.torchScript(Path.of(args[0]), Loss::softmaxCrossEntropyLoss), strategy)
              .optimizer(groups)
              .metrics(Metric.accuracy())
              .validation(validation)
              .earlyStopping(EarlyStopping.on("loss").patience(2).keepBest())
              .checkpoints(CheckpointManager.builder(run).every(epoch).keep(1).keepLowest("loss"))
              .onValidation((seen, _) -> report("step " + seen.step(), seen.evaluation()));
      FitResult fit = trainer.fit(train, MAX_EPOCHS);
      Evaluation best = trainer.evaluate(validation);
      trainer.export(run.resolve("best.safetensors"));

      if (strategy.isChief()) {
        report("kept step " + fit.bestStep().orElseThrow() + " of " + fit.steps(), best);
      }
    }
  }

  private static Dataset images(Path folder, String split) {
    return Dataset.of(
        Idx.of("image", folder.resolve(split + "-images-idx3-ubyte.gz"))
            .with("label", folder.resolve(split + "-labels-idx1-ubyte.gz")));
  }

  private static void report(String when, Evaluation evaluation) {
    double accuracy = evaluation.metric("accuracy");
    System.out.println("%s: loss %.4f, accuracy %.4f".formatted(when, evaluation.loss(), accuracy));
  }
}
