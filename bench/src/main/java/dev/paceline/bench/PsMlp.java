package dev.paceline.bench;

import dev.paceline.examples.FashionMnist;
import dev.paceline.launch.LocalCluster;
import dev.paceline.ps.ParameterServerStrategy;

/** Two workers train the Fashion-MNIST network in exactly-once steps, on a server for each copy. */
final class PsMlp {
  private PsMlp() {}

  static LocalCluster cluster(int servers) {
    return LocalCluster.workers(2)
        .parameterServers(servers)
        .environment("OMP_NUM_THREADS", "1")
        .startProcesses();
  }

  static void run(String workload, int copies) {
    try (LocalCluster cluster = cluster(copies);
        var strategy =
            ParameterServerStrategy.builder(cluster.resolver()).copies(copies).connect()) {
      // The peer's clock starts after a first round of 200 steps, which builds its graph.
      StepRate rate = new StepRate();
      Mlp.trainer(strategy)
          .onStep(
              (step, fit) -> {
                if (step.step() >= 200) {
                  rate.accept(step, fit);
                }
              })
          .fit(Mlp.images().batch(FashionMnist.BATCH_SIZE), 1_000_000);
      Harness.report("paceline", workload, rate.stepsPerSecond(), "steps/s");
    }
  }
}
