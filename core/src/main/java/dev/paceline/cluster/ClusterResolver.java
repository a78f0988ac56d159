package dev.paceline.cluster;

import java.util.Optional;

/** Tells a process which cluster it belongs to, and which of its tasks it is. */
public interface ClusterResolver {
  /** The cluster; empty for a program that runs alone. */
  ClusterSpec cluster();

  /** This process's task; absent for a client that drives the cluster from outside. */
  Optional<TaskId> task();

  /** Resolves to a client outside this cluster. */
  static ClusterResolver of(ClusterSpec cluster) {
    return new Placement(cluster, Optional.empty());
  }

  /** Resolves to a task of this cluster. Only an evaluator may be missing from it. */
  static ClusterResolver of(ClusterSpec cluster, TaskId task) {
    return new Placement(cluster, Optional.of(task));
  }
}
