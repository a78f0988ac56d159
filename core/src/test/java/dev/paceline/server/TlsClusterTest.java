package dev.paceline.server;

import static org.assertj.core.api.Assertions.assertThat;

import dev.paceline.cluster.Address;
import dev.paceline.cluster.ClusterResolver;
import dev.paceline.cluster.ClusterSpec;
import dev.paceline.cluster.TaskId;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.remote.Ref;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import dev.paceline.transport.Credentials;
import dev.paceline.transport.internal.Certificates;
import org.junit.jupiter.api.Test;

class TlsClusterTest {
  private static final int LENGTH = 100_003;

  private final Credentials credentials = Certificates.OURS.credentials();

  @Test
  void stepsAndDirectCallsRunOverTls() {
    try (TaskServer worker = serve(TaskId.worker(0));
        TaskServer ps = serve(TaskId.ps(0));
        ParameterServerStrategy strategy = connect(worker, ps)) {
      Variable sum = strategy.variable("sum", Tensor.zeros(LENGTH));
      for (int i = 0; i < 10; i++) {
        strategy.coordinator().scheduleStep(() -> sum.assignAdd(Tensor.ones(LENGTH)));
      }
      strategy.coordinator().join();
      assertThat(sum.read()).isEqualTo(Tensor.ones(LENGTH).mul(10));

      Ref<Tensor> ones =
          strategy.session().device("/job:worker/task:0").submit(() -> Tensor.ones(LENGTH));
      Ref<Tensor> twos = strategy.session().device("/job:ps/task:0").call(x -> x.mul(2), ones);
      assertThat(twos.fetch()).isEqualTo(Tensor.ones(LENGTH).mul(2));
    }
  }

  private TaskServer serve(TaskId task) {
    return TaskServer.builder(task, Address.loopback(0)).credentials(credentials).start();
  }

  private ParameterServerStrategy connect(TaskServer worker, TaskServer ps) {
    ClusterSpec cluster =
        ClusterSpec.builder()
            .job("worker", worker.address().toString())
            .job("ps", ps.address().toString())
            .build();
    return ParameterServerStrategy.builder(ClusterResolver.of(cluster))
        .credentials(credentials)
        .connect();
  }
}
