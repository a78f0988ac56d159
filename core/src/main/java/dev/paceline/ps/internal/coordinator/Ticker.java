package dev.paceline.ps.internal.coordinator;

import dev.paceline.error.PacelineException;
import dev.paceline.error.UnavailableException;
import dev.paceline.ps.internal.protocol.Scheduler;
import dev.paceline.transport.internal.Durations;
import java.time.Duration;
import java.util.List;

/**
 * The coordinator's clock. It counts its own ticks, so time that this process spent paused is held
 * against nobody.
 */
final class Ticker implements Runnable {
  private static final Duration TICK = Duration.ofMillis(50);

  private final Job job;
  private final Dispatcher dispatcher;
  private final Settings settings;
  private final List<WorkerConnector> workers;
  private long ticksWithoutWorkers;

  Ticker(Job job, Dispatcher dispatcher, Settings settings, List<WorkerConnector> workers) {
    this.job = job;
    this.dispatcher = dispatcher;
    this.settings = settings;
    this.workers = workers;
  }

  @Override
  public void run() {
    long ticksPerStallCheck = Math.max(1, settings.stallTimeout().dividedBy(TICK));
    try {
      for (long tick = 1; ; tick++) {
        Thread.sleep(TICK);
        dispatcher.tell(this::tick);
        if (tick % ticksPerStallCheck == 0) {
          job.servers().breakStalledCalls();
        }
      }
    } catch (InterruptedException _) {
      // The coordinator is closing.
    }
  }

  private void tick(Scheduler scheduler) {
    scheduler.tick();
    if (scheduler.waiting() == 0 || scheduler.hasWorkers()) {
      ticksWithoutWorkers = 0;
      return;
    }
    PacelineException refusal = workers.getFirst().refusal();
    if (refusal != null && workers.stream().allMatch(worker -> worker.refusal() != null)) {
      scheduler.raise(refusal);
    } else if (++ticksWithoutWorkers > settings.taskTimeout().dividedBy(TICK)) {
      scheduler.raise(
          new UnavailableException(
              "no worker has answered for %s: waited for %s"
                  .formatted(
                      Durations.text(settings.taskTimeout()),
                      workers.stream().map(WorkerConnector::task).toList()),
              workers.getFirst().task(),
              null));
    }
  }
}
