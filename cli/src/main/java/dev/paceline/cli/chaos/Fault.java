package dev.paceline.cli.chaos;

import java.time.Duration;
import java.util.List;
import java.util.SplittableRandom;

/**
 * One thing to do to a process. The seed fixes the faults and their order, but not the moment in
 * the protocol at which each lands.
 *
 * @param index which task of the role, modulo their number
 * @param length how long the task is dead or frozen
 * @param pause how long to wait first
 * @param overlaps whether it may come before training has got over the fault before
 */
public record Fault(
    Kind kind, Role role, int index, Duration length, Duration pause, boolean overlaps) {
  /** What happens to the process. */
  public enum Kind {
    /** SIGKILL, and a new process later. */
    KILL,
    /** SIGKILL, and a new process on the same port at once. */
    RESTART,
    /** SIGSTOP, then SIGCONT before or after the others give it up. */
    FREEZE
  }

  /** What a process is to its job at the time. */
  public enum Role {
    CHIEF,
    STANDBY,
    SERVER,
    WORKER
  }

  private static final List<Role> SYNCHRONOUS = List.of(Role.CHIEF, Role.WORKER, Role.WORKER);
  private static final List<Role> WITH_SERVERS =
      List.of(
          Role.CHIEF,
          Role.CHIEF,
          Role.STANDBY,
          Role.SERVER,
          Role.SERVER,
          Role.SERVER,
          Role.WORKER,
          Role.WORKER,
          Role.WORKER);
  private static final int MAX_PAUSE_MILLIS = 200;

  static Fault draw(SplittableRandom random, Plan plan) {
    List<Role> roles = plan.servers() == 0 ? SYNCHRONOUS : WITH_SERVERS;
    Kind kind = Kind.values()[random.nextInt(Kind.values().length)];
    long length = random.nextLong(2 * plan.heartbeat().toMillis());
    return new Fault(
        kind,
        roles.get(random.nextInt(roles.size())),
        random.nextInt(Integer.MAX_VALUE),
        Duration.ofMillis(kind == Kind.RESTART ? 0 : length),
        Duration.ofMillis(random.nextInt(MAX_PAUSE_MILLIS)),
        random.nextBoolean());
  }
}
