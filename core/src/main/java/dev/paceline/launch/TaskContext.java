package dev.paceline.launch;

import dev.paceline.cluster.ClusterResolver;
import dev.paceline.cluster.ClusterSpec;
import dev.paceline.cluster.TaskId;

/** A task's view of its {@link MultiProcessRunner}. */
public final class TaskContext {
  private final ClusterResolver resolver;
  private final SharedState shared;

  TaskContext(ClusterResolver resolver, SharedState shared) {
    this.resolver = resolver;
    this.shared = shared;
  }

  /** Which task this process is. */
  public TaskId id() {
    return resolver.task().orElseThrow();
  }

  /** The cluster as it was when this task was started. It lacks tasks that were added later. */
  public ClusterSpec cluster() {
    return resolver.cluster();
  }

  /** The cluster and the task, as {@code TF_CONFIG} also gives them. */
  public ClusterResolver resolver() {
    return resolver;
  }

  /** What this task shares with the others and with the runner. */
  public SharedState shared() {
    return shared;
  }
}
