package dev.paceline.cli.chaos;

import dev.paceline.cli.chaos.Fault.Role;
import dev.paceline.cluster.TaskId;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Knows which tasks have got over their faults, and so which fault the design promises to survive
 * next: any, but the loss of a second server or of the last worker with state. Not thread-safe.
 */
final class Health {
  static final TaskId SECOND_CHIEF = new TaskId(TaskId.chief().job(), 1);

  /** More steps than can be under way, so the last of them began after the moment of counting. */
  private final long margin;

  private final List<TaskId> tasks;
  private final boolean isSynchronous;
  private final Set<TaskId> down = new HashSet<>();

  /** For the tasks that are back, the step from which on their part in it proves them well. */
  private final Map<TaskId, Long> recovering = new HashMap<>();

  private @Nullable TaskId chief;
  private long steps;

  Health(List<TaskId> tasks) {
    this.tasks = tasks;
    this.isSynchronous = named(TaskId.PS).isEmpty();
    this.margin = 32 + 4L * tasks.size();
    down.addAll(tasks);
  }

  /** The task is dead or frozen. */
  void struck(TaskId task) {
    down.add(task);
    recovering.remove(task);
    chief = task.equals(chief) ? null : chief;
  }

  /** The task is thawed or started. A server has also opened its port. */
  void returned(TaskId task) {
    down.remove(task);
    if (!isChiefOrStandby(task)) {
      recovering.put(task, steps + margin);
    }
  }

  void heard(TaskId task, News news) {
    switch (news) {
      case News.Working(long step) when step >= recovering.getOrDefault(task, 0L) ->
          recovering.remove(task);
      case News.Acknowledged(long number, double _, boolean isWhole) when number > steps -> {
        steps = number;
        chief = down.contains(task) ? chief : task;
        for (TaskId server : named(TaskId.PS)) {
          if (!isWhole && !down.contains(server)) {
            recovering.putIfAbsent(server, number);
          } else if (number >= recovering.getOrDefault(server, 0L)) {
            recovering.remove(server);
          }
        }
      }
      default -> {}
    }
  }

  /** A step count that will show that training has gone on from now. */
  long milestone() {
    return steps + margin;
  }

  boolean hasReached(long milestone) {
    return steps >= milestone;
  }

  /** The tasks that are not well. */
  List<TaskId> ailing() {
    return tasks.stream().filter(task -> !isWell(task)).toList();
  }

  /** The task that this fault can hit now, if there is one. */
  Optional<TaskId> victim(Fault fault) {
    List<TaskId> workers = named(TaskId.WORKER);
    Stream<TaskId> choice =
        switch (fault.role()) {
          case CHIEF -> Stream.ofNullable(chief);
          case STANDBY -> tasks.stream().filter(task -> isChiefOrStandby(task) && chief != null);
          case SERVER ->
              named(TaskId.PS).stream()
                  .filter(_ -> named(TaskId.PS).stream().allMatch(this::isWell));
          case WORKER -> workers.stream();
        };
    List<TaskId> candidates =
        choice
            .filter(task -> fault.role() == Role.CHIEF || !task.equals(chief))
            .filter(this::isWell)
            .toList();
    boolean wouldLoseState = isSynchronous && workers.stream().filter(this::isWell).count() < 2;
    return candidates.isEmpty() || wouldLoseState
        ? Optional.empty()
        : Optional.of(candidates.get(fault.index() % candidates.size()));
  }

  static boolean isChiefOrStandby(TaskId task) {
    return task.job().equals(TaskId.chief().job());
  }

  private boolean isWell(TaskId task) {
    return !down.contains(task) && !recovering.containsKey(task);
  }

  private List<TaskId> named(String job) {
    return tasks.stream().filter(task -> task.job().equals(job)).toList();
  }
}
