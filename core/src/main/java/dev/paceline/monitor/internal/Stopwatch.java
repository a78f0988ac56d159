package dev.paceline.monitor.internal;

/** Divides one thread's time among the {@linkplain Phase phases} of its steps. */
@SuppressWarnings("EnumOrdinal") // Read by the same build, within one job.
public final class Stopwatch {
  static final int PHASES = Phase.values().length;

  private long[] nanos = new long[PHASES];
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

  /** Returns the nanoseconds booked since the last call, in the order of the phases. */
  public long[] take() {
    long[] taken = nanos;
    nanos = new long[PHASES];
    return taken;
  }
}
