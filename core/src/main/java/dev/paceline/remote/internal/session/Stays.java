package dev.paceline.remote.internal.session;

import dev.paceline.cluster.TaskId;
import dev.paceline.error.PacelineException;
import dev.paceline.error.UnavailableException;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.SequencedMap;
import java.util.concurrent.ConcurrentHashMap;
import org.jspecify.annotations.Nullable;

/** The routes of one process, and why the latest of them ended. Thread-safe. */
final class Stays {
  private static final int MAX_REMEMBERED = 1024;

  private final Map<Long, Route> live = new ConcurrentHashMap<>();
  private final SequencedMap<Long, PacelineException> ended = new LinkedHashMap<>();
  private @Nullable PacelineException closedBy;

  /** Returns the stay's route, which is new unless it is known. */
  synchronized Route add(TaskId task, long stay) {
    return closedBy != null || ended.containsKey(stay)
        ? find(task, stay)
        : live.computeIfAbsent(stay, _ -> new Route(task, stay));
  }

  Route find(TaskId task, long stay) {
    Route route = live.get(stay);
    return route != null ? route : dead(task, stay, fate(task, stay));
  }

  Collection<Route> live() {
    return live.values();
  }

  void end(long stay, PacelineException reason) {
    Route route;
    synchronized (this) {
      ended.putIfAbsent(stay, reason);
      if (ended.size() > MAX_REMEMBERED) {
        ended.pollFirstEntry();
      }
      route = live.remove(stay);
    }
    if (route != null) {
      route.end(reason);
    }
  }

  void close(PacelineException reason) {
    synchronized (this) {
      closedBy = reason;
    }
    live.keySet().forEach(stay -> end(stay, reason));
  }

  static Route dead(TaskId task, long stay, PacelineException reason) {
    Route route = new Route(task, stay);
    route.end(reason);
    return route;
  }

  private synchronized PacelineException fate(TaskId task, long stay) {
    PacelineException known = closedBy != null ? closedBy : ended.get(stay);
    return known != null
        ? known
        : new UnavailableException(
            task + " no longer has the value: it died, or was removed or replaced", task, null);
  }
}
