package dev.paceline.transport.internal;

import dev.paceline.cluster.TaskId;
import java.nio.ByteBuffer;

/** One life of a task. A task that restarts, even on the same port, is another incarnation. */
public record Incarnation(TaskId task, long id) {
  /** No incarnation has this id. */
  static final long NONE = 0;

  /** Picks the incarnation of a task that is starting. */
  public static Incarnation start(TaskId task) {
    return new Incarnation(task, ByteBuffer.wrap(Secret.nonce()).getLong() | 1);
  }
}
