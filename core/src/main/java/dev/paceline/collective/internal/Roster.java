package dev.paceline.collective.internal;

import dev.paceline.cluster.TaskId;
import java.util.List;

/** A group as one of its ranks sees it. */
record Roster(String group, int rank, List<Member> members) {
  int size() {
    return members.size();
  }

  Member self() {
    return members.get(rank);
  }

  TaskId task(int index) {
    return members.get(index).task();
  }

  /** Whether data travels between this rank and the other. */
  boolean isNeighbour(int other) {
    return Board.connects(Math.abs(rank - other), size());
  }

  /** The same on all ranks that were given the same members in the same order. */
  long fingerprint() {
    long hash = 0;
    for (Member member : members) {
      hash = Call.mix(Call.mix(hash, member.task().toString().hashCode()), member.incarnation());
    }
    return hash;
  }
}
