package dev.paceline.bench;

import dev.paceline.error.InternalException;
import dev.paceline.launch.LocalCluster;
import dev.paceline.ps.ClusterCoordinator;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;

/** Rounds of 200 exactly-once steps and a join, on two workers. Each adds 1 to one variable. */
final class Closures {
  private static final int ROUND = 200;

  private final ClusterCoordinator coordinator;
  private final Variable counter;
  private long scheduled;

  private Closures(ParameterServerStrategy strategy) {
    this.coordinator = strategy.coordinator();
    this.counter = strategy.variable("counter", Tensor.scalar(0L));
  }

  static void run() {
    try (LocalCluster cluster = LocalCluster.workers(2).parameterServers(1).startProcesses();
        ParameterServerStrategy strategy = ParameterServerStrategy.connect(cluster.resolver())) {
      Harness.report("paceline", "closures", new Closures(strategy).measure(), "closures/s");
    }
  }

  /** The same with 200 workers, all in this process. */
  static void runCrowd() {
    try (LocalCluster cluster = LocalCluster.workers(200).parameterServers(1).start();
        ParameterServerStrategy strategy = ParameterServerStrategy.connect(cluster.resolver())) {
      Harness.report(
          "paceline", "closures-200-workers", new Closures(strategy).measure(), "closures/s");
    }
  }

  private double measure() {
    round(); // As for the peer, whose first round traces the function.
    double rate = Harness.rate(this::round);
    long counted = counter.read().longValue();
    if (counted != scheduled) {
      throw new InternalException(scheduled + " steps counted " + counted);
    }
    return rate;
  }

  private long round() {
    Variable target = counter;
    for (int i = 0; i < ROUND; i++) {
      coordinator.scheduleStep(() -> target.assignAdd(1));
    }
    coordinator.join();
    scheduled += ROUND;
    return ROUND;
  }
}
