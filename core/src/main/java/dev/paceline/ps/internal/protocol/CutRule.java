package dev.paceline.ps.internal.protocol;

import dev.paceline.ps.internal.wire.CheckpointReply;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/**
 * Decides what a checkpoint holds, from what the servers said when each stopped all change.
 *
 * <p>An attempt that any server has applied is committed, so each of its other servers had staged
 * it before that one stopped. Finishing those makes the cut whole. One that is applied nowhere has
 * been seen by nobody, and stays out.
 */
public final class CutRule {
  private CutRule() {}

  /** The attempts that every server must finish, if it has staged them, before it copies. */
  public static List<Long> toFinish(List<CheckpointReply> held) {
    Set<Long> staged = new HashSet<>();
    held.forEach(server -> staged.addAll(server.getStagedList()));
    return held.stream()
        .flatMap(server -> server.getAppliedList().stream())
        .filter(staged::contains)
        .distinct()
        .toList();
  }
}
