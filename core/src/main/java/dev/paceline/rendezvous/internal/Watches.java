package dev.paceline.rendezvous.internal;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import dev.paceline.rendezvous.Rendezvous;
import dev.paceline.rendezvous.Snapshot;
import java.time.Duration;
import java.util.Optional;
import java.util.function.Function;

/** Waits for a condition on the keys of a {@link Rendezvous}. */
public final class Watches {
  private static final long RECHECK_NANOS = Duration.ofMillis(250).toNanos();

  private Watches() {}

  /**
   * Returns the first answer that {@code look} gives, or none if time runs out. It looks after each
   * change under the prefix, and a few times a second besides, so it may also consult other keys.
   */
  public static <T> Optional<T> until(
      Rendezvous rendezvous,
      String prefix,
      Duration timeout,
      Function<Snapshot, Optional<T>> look) {
    long start = System.nanoTime();
    Snapshot snapshot = rendezvous.read(prefix);
    while (true) {
      Optional<T> answer = look.apply(snapshot);
      long left = Math.max(0, NANOSECONDS.convert(timeout)) - (System.nanoTime() - start);
      if (answer.isPresent() || left <= 0) {
        return answer;
      }
      Duration wait = Duration.ofNanos(Math.min(left, RECHECK_NANOS));
      snapshot = rendezvous.watch(prefix, snapshot.revision(), wait);
    }
  }
}
