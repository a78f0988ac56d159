package dev.paceline.error;

import java.io.Serializable;

/** The task that an error blames. Every instance is a {@code dev.paceline.cluster.TaskId}. */
public interface TaskName extends Serializable {
  /** The task's job, such as {@code worker} or {@code ps}. */
  String job();

  /** The task's index within its job. */
  int index();
}
