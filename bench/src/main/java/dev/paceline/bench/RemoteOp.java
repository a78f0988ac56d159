package dev.paceline.bench;

import dev.paceline.error.InternalException;
import dev.paceline.launch.LocalCluster;
import dev.paceline.remote.Device;
import dev.paceline.remote.Ref;
import dev.paceline.remote.Session;
import dev.paceline.tensor.Tensor;

/**
 * Multiplies a 2x2 tensor that lives on a worker by itself and fetches the result, one at a time.
 */
final class RemoteOp {
  private RemoteOp() {}

  static void run() {
    try (LocalCluster cluster = LocalCluster.workers(2).parameterServers(1).startProcesses();
        Session session = Session.connect(cluster.resolver())) {
      Device worker = session.device("/job:worker/task:0");
      Ref<Tensor> x = worker.call(() -> Tensor.ones(2, 2).add(1));
      Harness.report("paceline", "remote-op", Harness.rate(() -> round(worker, x)), "ops/s");
    }
  }

  private static long round(Device worker, Ref<Tensor> x) {
    Tensor product = worker.call(Tensor::matmul, x, x).fetch();
    if (product.toFloatArray()[3] != 8) {
      throw new InternalException("the product is " + product);
    }
    return 1;
  }
}
