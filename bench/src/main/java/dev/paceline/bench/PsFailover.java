package dev.paceline.bench;

import dev.paceline.cluster.TaskId;
import dev.paceline.error.InternalException;
import dev.paceline.examples.FashionMnist;
import dev.paceline.launch.LocalCluster;
import dev.paceline.ps.ParameterServerStrategy;
import java.util.stream.IntStream;

/** How long training stands still when one of two servers is killed, with two copies. */
final class PsFailover {
  private static final int STEPS = 1500;
  private static final int KILL_AT = 1000;

  private PsFailover() {}

  static void run() {
    try (LocalCluster cluster = PsMlp.cluster(2);
        var strategy = ParameterServerStrategy.builder(cluster.resolver()).copies(2).connect()) {
      ProcessHandle victim =
          ProcessHandle.of(cluster.pid(TaskId.ps(0)).orElseThrow()).orElseThrow();
      long[] times = new long[STEPS];
      Mlp.trainer(strategy)
          .maxSteps(STEPS)
          .onStep(
              (step, _) -> {
                times[(int) step.step() - 1] = System.nanoTime();
                if (step.step() == KILL_AT) {
                  victim.destroyForcibly();
                }
              })
          .fit(Mlp.images().batch(FashionMnist.BATCH_SIZE), STEPS);
      if (strategy.copies() != 1) {
        throw new InternalException("the server was not lost during the fit");
      }
      long stall =
          IntStream.range(KILL_AT, STEPS)
              .mapToLong(i -> times[i] - times[i - 1])
              .max()
              .orElseThrow();
      Harness.report("paceline", "ps-failover", stall / 1e6, "ms");
    }
  }
}
