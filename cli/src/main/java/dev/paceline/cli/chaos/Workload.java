package dev.paceline.cli.chaos;

import dev.paceline.cluster.ClusterResolver;
import dev.paceline.cluster.TaskId;
import dev.paceline.cluster.TfConfig;
import dev.paceline.collective.CollectiveOptions;
import dev.paceline.collective.ElasticOptions;
import dev.paceline.collective.MultiWorkerMirroredStrategy;
import dev.paceline.data.Dataset;
import dev.paceline.optim.Optimizer;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.strategy.Strategy;
import dev.paceline.train.FitResult;
import dev.paceline.train.Trainer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.function.BooleanSupplier;

/**
 * The program that the faults hit: {@code Workload FOLDER HEARTBEAT SABOTAGE}. It fits a {@link
 * Census} until a file appears in the folder, and then exports the weights there.
 */
public final class Workload {
  static final String STOP_FILE = "stop";
  static final String WEIGHTS_FILE = "weights.safetensors";

  private static final long EXAMPLES = 1L << 40;

  private Workload() {}

  public static void main(String[] args) {
    Path folder = Path.of(args[0]);
    Duration heartbeat = Duration.parse(args[1]);
    Census model = new Census(Sabotage.valueOf(args[2]));
    ClusterResolver resolver = TfConfig.fromEnvironment();
    if (resolver.cluster().tasks(TaskId.PS).isEmpty()) {
      CollectiveOptions links = CollectiveOptions.defaults().withHeartbeatTimeout(heartbeat);
      train(
          MultiWorkerMirroredStrategy.connect(resolver, links, ElasticOptions.defaults()),
          model,
          folder,
          () -> true);
    } else {
      ParameterServerStrategy.builder(resolver)
          .copies(2)
          .heartbeatTimeout(heartbeat)
          .connectOrStandBy()
          .ifPresent(strategy -> train(strategy, model, folder, () -> strategy.copies() == 2));
    }
  }

  private static void train(Strategy strategy, Census model, Path folder, BooleanSupplier isWhole) {
    try (strategy) {
      Trainer trainer =
          Trainer.of(model, strategy)
              .optimizer(Optimizer.sgd(1))
              .onStep(
                  (step, fit) -> {
                    new News.Acknowledged(step.step(), step.loss(), isWhole.getAsBoolean()).print();
                    if (Files.exists(folder.resolve(STOP_FILE))) {
                      fit.stop();
                    }
                  });
      FitResult result = trainer.fit(Dataset.range(EXAMPLES).batch(Census.BATCH), 1);
      if (strategy.isChief()) {
        trainer.export(folder.resolve(WEIGHTS_FILE));
        new News.Finished(result.steps(), result.examples()).print();
      }
    }
  }
}
