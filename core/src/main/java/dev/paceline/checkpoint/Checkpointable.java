package dev.paceline.checkpoint;

import dev.paceline.monitor.Monitor;

/** What a checkpoint is taken of and loaded into. Every strategy is one, and nothing else is. */
public interface Checkpointable {
  /** The ways to watch the job, whose timeline has its checkpoints too. */
  Monitor monitor();
}
