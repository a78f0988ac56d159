import dev.paceline.Paceline;
import dev.paceline.data.Batch;
import dev.paceline.data.Dataset;
import dev.paceline.optim.Optimizer;
import dev.paceline.strategy.Strategy;
import dev.paceline.tensor.Tensor;
import dev.paceline.train.FitResult;
import dev.paceline.train.Gradients;
import dev.paceline.train.LossSum;
import dev.paceline.train.Model;
import dev.paceline.train.StepContext;
import dev.paceline.train.Trainer;
import dev.paceline.train.Weights;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import java.util.stream.IntStream;

/**
 * A model whose weights count how often each example was applied. Its steps are slow until the file
 * that is its first argument exists, so that the job outlasts whatever is done to it. Two more
 * may follow: a folder for checkpoints, and a note to print.
 */
public record Tally(String hurryFile) implements Model {
  private static final int EXAMPLES = 16_384;
  private static final int BATCH = 16;
  private static final int EPOCHS = 3;

  public static void main(String[] args) {
    try (Strategy strategy = Paceline.strategy()) {
      Batch ids = Batch.of("id", Tensor.of(IntStream.range(0, EXAMPLES).toArray()));
      // This rate undoes the mean over the batch, so each example adds exactly 1 to its weight.
      Trainer trainer = Trainer.of(new Tally(args[0]), strategy).optimizer(Optimizer.sgd(BATCH));
      if (args.length > 1) {
        System.out.println("note: " + args[2]);
        trainer
            .checkpoints(Path.of(args[1]))
            .onResume((resume, _) -> System.out.println("resumed at step " + resume.step()));
      }
      FitResult fit = trainer.fit(Dataset.of(ids).shuffle(1).batch(BATCH), EPOCHS);
      System.out.printf("%d steps, %d examples%n", fit.steps(), fit.examples());
      if (strategy.isChief()) {
        Tensor visits = trainer.weights().get("visits");
        System.out.println(
            "visits from " + visits.min().doubleValue() + " to " + visits.max().doubleValue());
      }
    }
  }

  @Override
  public Weights initialWeights(long seed) {
    return Weights.of(Map.of("visits", Tensor.zeros(EXAMPLES)));
  }

  @Override
  public Map<String, Tensor> predict(Weights weights, Batch batch) {
    return Map.of("visits", weights.get("visits"));
  }

  @Override
  public LossSum loss(Map<String, Tensor> outputs, Batch batch) {
    return new LossSum(0, batch.size());
  }

  @Override
  public Gradients gradients(Weights weights, Batch batch, StepContext step) {
    if (Files.notExists(Path.of(hurryFile))) {
      System.out.println("computing");
      LockSupport.parkNanos(Duration.ofMillis(100).toNanos());
    }
    return Gradients.of(loss(Map.of(), batch))
        .with("visits", batch.get("id").oneHot(EXAMPLES).sum(0).neg());
  }
}
