package dev.paceline.monitor.internal;

import java.io.Serializable;

/**
 * Nanoseconds in each {@link Phase}. It comes back from a worker with every step, and an array
 * would send that result through Java serialization.
 */
public record StepTimes(
    long input, long weights, long compute, long exchange, long update, long other)
    implements Serializable {
  static final StepTimes NONE = new StepTimes(0, 0, 0, 0, 0, 0);

  public long total() {
    return input + weights + compute + exchange + update + other;
  }

  long in(Phase phase) {
    return switch (phase) {
      case INPUT -> input;
      case WEIGHTS -> weights;
      case COMPUTE -> compute;
      case EXCHANGE -> exchange;
      case UPDATE -> update;
      case OTHER -> other;
    };
  }

  StepTimes plus(StepTimes more) {
    return new StepTimes(
        input + more.input,
        weights + more.weights,
        compute + more.compute,
        exchange + more.exchange,
        update + more.update,
        other + more.other);
  }
}
