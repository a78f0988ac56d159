package dev.paceline.monitor.internal;

import java.util.Arrays;

/** Divides one thread's time among the {@linkplain Phase phases} of its steps. */
@SuppressWarnings("EnumOrdinal")
public final class Stopwatch {
  private final long[] nanos = new long[Phase.values().length];
  private long mark;
  private boolean isRunning;

  /** Books the time since the last lap. The first lap only starts the watch. */
  public void lap(Phase ended) {
    long now = System.nanoTime();
    if (isRunning) {
      nanos[ended.ordinal()] += now - mark;
    }
    isRunning = true;
    mark = now;
  }

  /** Books to a phase some of what went to {@link Phase#OTHER}, as measured by someone else. */
  public void explain(Phase phase, long measured) {
    long moved = Math.min(measured, nanos[Phase.OTHER.ordinal()]);
    nanos[Phase.OTHER.ordinal()] -= moved;
    nanos[phase.ordinal()] += moved;
  }

  /** Returns what was booked since the last call. */
  public StepTimes take() {
    StepTimes taken = new StepTimes(nanos[0], nanos[1], nanos[2], nanos[3], nanos[4], nanos[5]);
    Arrays.fill(nanos, 0);
    return taken;
  }
}
