package dev.paceline.bench;

import dev.paceline.error.InternalException;
import dev.paceline.launch.LocalCluster;
import dev.paceline.optim.Optimizer;
import dev.paceline.ps.ClusterCoordinator;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.ps.RemoteValue;
import dev.paceline.strategy.EmbeddingTable;
import dev.paceline.strategy.Lookup;
import dev.paceline.strategy.Pooling;
import dev.paceline.strategy.Strategy;
import dev.paceline.strategy.TableSpec;
import dev.paceline.tensor.Tensor;
import java.util.SplittableRandom;

/** Rounds of 200 exactly-once steps on two workers, which train a table on two servers. */
final class PsEmbedding {
  private static final int ROUND = 200;
  private static final int KEYS = 1_000_000;
  private static final int EXAMPLES = 512;
  private static final int IDS_PER_EXAMPLE = 16;
  private static final Optimizer ADAGRAD = Optimizer.adagrad(0.05).initialAccumulator(0.1);

  private final ClusterCoordinator coordinator;
  private final EmbeddingTable table;
  private long scheduled;

  private PsEmbedding(ParameterServerStrategy strategy) {
    this.coordinator = strategy.coordinator();
    this.table = table(strategy);
  }

  static EmbeddingTable table(Strategy strategy) {
    return strategy.table("table", TableSpec.ofWidth(32));
  }

  static void run() {
    try (LocalCluster cluster = LocalCluster.workers(2).parameterServers(2).startProcesses();
        ParameterServerStrategy strategy = ParameterServerStrategy.connect(cluster.resolver())) {
      Harness.report("paceline", "ps-embedding", new PsEmbedding(strategy).measure(), "steps/s");
    }
  }

  private double measure() {
    double before = schedule().fetch();
    round(); // As for the peer, whose first round traces the function.
    double rate = Harness.rate(this::round);
    double after = schedule().fetch();
    if (!(after < before)) {
      throw new InternalException("the loss went from " + before + " to " + after);
    }
    return rate;
  }

  private long round() {
    for (int i = 0; i < ROUND; i++) {
      var _ = schedule();
    }
    coordinator.join();
    return ROUND;
  }

  private RemoteValue<Double> schedule() {
    EmbeddingTable target = table;
    long seed = scheduled++;
    return coordinator.scheduleStep(() -> step(target, seed));
  }

  static double step(EmbeddingTable table, long seed) {
    Lookup pooled = table.lookup(logUniformIds(seed), Pooling.SUM);
    Tensor error = pooled.values().sub(1);
    table.applyGradient(ADAGRAD, pooled.gradient(error.mul(2.0 / error.size())));
    return error.square().mean().doubleValue();
  }

  private static Tensor logUniformIds(long seed) {
    SplittableRandom random = new SplittableRandom(seed);
    double range = Math.log(KEYS);
    long[] ids = new long[EXAMPLES * IDS_PER_EXAMPLE];
    for (int i = 0; i < ids.length; i++) {
      ids[i] = (int) Math.exp(random.nextDouble() * range) % KEYS;
    }
    return Tensor.of(ids).reshape(EXAMPLES, IDS_PER_EXAMPLE);
  }
}
