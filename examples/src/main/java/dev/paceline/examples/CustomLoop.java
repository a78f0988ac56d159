package dev.paceline.examples;

import dev.paceline.Paceline;
import dev.paceline.data.Batch;
import dev.paceline.data.Dataset;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.optim.Optimizer;
import dev.paceline.ps.ClusterCoordinator;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.ps.PerWorker;
import dev.paceline.strategy.StepId;
import dev.paceline.strategy.Strategy;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.SparseRows;
import dev.paceline.tensor.Tensor;

/**
 * Linear regression in a loop of its own, with the gradient written out. Each step has a name, so a
 * chief that is killed and runs this again from the top skips what was applied, and only that.
 *
 * <pre>./paceline launch --ps 1 --verbose CustomLoop.java</pre>
 */
public final class CustomLoop {
  private static final int EXAMPLES = 3200;
  private static final int EPOCHS = 10;

  private CustomLoop() {}

  public static void main(String[] args) {
    try (Strategy strategy = Paceline.strategy()) {
      if (!(strategy instanceof ParameterServerStrategy servers)) {
        throw new InvalidArgumentException("this needs a parameter server: launch it with --ps 1");
      }
      train(servers, Dataset.of(generated()).shuffle(0).batch(32));
    }
  }

  private static void train(ParameterServerStrategy strategy, Dataset data) {
    // A restarted chief finds these on the servers, as they were.
    Variable weights = strategy.variable("weights", Tensor.zeros(3));
    Variable visits = strategy.variable("visits", Tensor.zeros(EXAMPLES));
    ClusterCoordinator coordinator = strategy.coordinator();
    PerWorker<Dataset.Reader> reader = coordinator.perWorker(data::open);
    long batches = data.batchesPerEpoch();
    System.out.println("starting with " + coordinator.appliedSteps("train") + " steps applied");

    for (int epoch = 0; epoch < EPOCHS; epoch++) {
      for (long index = 0; index < batches; index++) {
        long step = epoch * batches + index;
        // The step's number decides its batch, so it does not matter which worker takes it.
        coordinator.scheduleStep(
            new StepId("train", step),
            () -> learn(reader.get().read(step / batches, step % batches), weights, visits));
      }
      coordinator.join();
      System.out.println("finished epoch " + epoch + ": " + weights.read());
    }
    System.out.printf(
        "each example was applied %d to %d times%n",
        visits.read().min().longValue(), visits.read().max().longValue());
  }

  /** Runs on a worker. Its two writes take effect together, and exactly once. */
  private static void learn(Batch batch, Variable weights, Variable visits) {
    Tensor x = batch.get("x");
    Tensor error = x.matmul(weights.read()).sub(batch.get("y"));
    weights.applyGradient(Optimizer.sgd(0.02), error.matmul(x).div(batch.size()));
    visits.assignAdd(new SparseRows(batch.get("id"), Tensor.ones(batch.size())));
  }

  private static Batch generated() {
    Tensor x = Tensor.randomNormal(0, EXAMPLES, 3);
    Tensor y = x.matmul(Tensor.of(new float[] {2, -3, 0.5f}));
    return Batch.of("x", x).with("y", y).with("id", Tensor.range(EXAMPLES));
  }
}
