package dev.paceline.bench;

import dev.paceline.examples.FashionMnist;
import dev.paceline.launch.LocalCluster;
import dev.paceline.ps.ParameterServerStrategy;

/** Two workers train the Fashion-MNIST network on one server, in exactly-once steps. */
final class PsMlp {
  private PsMlp() {}

  static void run() {
    try (LocalCluster cluster =
            LocalCluster.workers(2)
                .parameterServers(1)
                .environment("OMP_NUM_THREADS", "1")
                .startProcesses();
        ParameterServerStrategy strategy = ParameterServerStrategy.connect(cluster.resolver())) {
      // The peer's clock starts after a first round of 200 steps, which builds its graph.
      StepRate rate = new StepRate();
      SyncMlp.trainer(strategy)
          .onStep(
              (step, fit) -> {
                if (step.step() >= 200) {
                  rate.accept(step, fit);
                }
              })
          .fit(SyncMlp.images().batch(FashionMnist.BATCH_SIZE), 1_000_000);
      Harness.report("paceline", "ps-mlp", rate.stepsPerSecond(), "steps/s");
    }
  }
}
