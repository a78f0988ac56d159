package dev.paceline.cli;

import java.time.Duration;

/** Lets through about ten progress reports a second, the first and the last among them. */
final class Throttle {
  private static final long INTERVAL_NANOS = Duration.ofMillis(100).toNanos();

  private long lastNanos = System.nanoTime() - INTERVAL_NANOS;

  boolean admits(long step, long steps) {
    long now = System.nanoTime();
    if (now - lastNanos < INTERVAL_NANOS && step < steps) {
      return false;
    }
    lastNanos = now;
    return true;
  }
}
