package dev.paceline.bench;

import dev.paceline.launch.LocalCluster;
import dev.paceline.remote.Device;
import dev.paceline.remote.Session;
import dev.paceline.tensor.Tensor;
import java.lang.management.ManagementFactory;

/**
 * A million calls whose refs are dropped. It reports the worker's live heap at its highest in each
 * fifth of the run, which must not rise. Nothing prompts the client's garbage collector.
 */
final class DroppedRefs {
  private static final int PARTS = 5;
  private static final int SAMPLES_PER_PART = 20;
  private static final int CALLS_PER_SAMPLE = 10_000;

  private DroppedRefs() {}

  static void run() {
    try (LocalCluster cluster = LocalCluster.workers(1).startProcesses();
        Session session = Session.connect(cluster.resolver())) {
      Device worker = session.device("/job:worker/task:0");
      for (int part = 1; part <= PARTS; part++) {
        long highest = 0;
        for (int sample = 0; sample < SAMPLES_PER_PART; sample++) {
          for (int call = 0; call < CALLS_PER_SAMPLE; call++) {
            worker.call(() -> Tensor.ones(2, 2));
          }
          highest = Math.max(highest, worker.call(DroppedRefs::liveHeap).fetch());
        }
        int calls = part * SAMPLES_PER_PART * CALLS_PER_SAMPLE;
        Harness.report("paceline", "dropped-refs to " + calls, highest / 1e6, "MB");
      }
    }
  }

  private static long liveHeap() {
    System.gc();
    return ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed();
  }
}
