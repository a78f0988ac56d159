package dev.paceline.monitor.internal;

import java.util.Locale;

/** The parts of a worker's time from the end of one step to the end of its next. */
public enum Phase {
  /** Reading the batch. */
  INPUT,
  /** Reading the weights from parameter servers. */
  WEIGHTS,
  COMPUTE,
  /** The all-reduce with its wait for slower workers, or the commit to parameter servers. */
  EXCHANGE,
  /** The optimizer, where it runs on the worker. */
  UPDATE,
  /** Callbacks, validation, recovery and waiting for work. */
  OTHER;

  String label() {
    return name().toLowerCase(Locale.ROOT);
  }
}
