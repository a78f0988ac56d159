package dev.paceline.ps.internal.worker;

/** The points of a commit, in order, at each of which a worker's death leaves a different state. */
public enum CommitPoint {
  NONE_STAGED,
  SOME_STAGED,
  ALL_STAGED,
  SOME_APPLIED,
  ALL_APPLIED
}
