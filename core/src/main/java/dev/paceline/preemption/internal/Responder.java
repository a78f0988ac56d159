package dev.paceline.preemption.internal;

/** A strategy's way to answer notices between the steps of a loop that this process drives. */
public interface Responder extends AutoCloseable {
  /**
   * Saves, and perhaps exits, if the job has agreed to do so here.
   *
   * @param save returns once the checkpoint is durable
   */
  void atBoundary(Runnable save);

  @Override
  void close();
}
