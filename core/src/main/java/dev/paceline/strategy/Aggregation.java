package dev.paceline.strategy;

/**
 * What becomes of an update that replicas make to a variable. Each replica makes the same call with
 * its own operand, and the variable gets one update. Outside a replica it has no effect.
 */
public enum Aggregation {
  /** Replicas may read the variable, but an update is refused. */
  NONE,
  /** The operands are added up. */
  SUM,
  /** The operands are averaged. For floating-point variables only. */
  MEAN,
  /** The operand of replica 0 counts, as for a step counter. */
  ONLY_FIRST_REPLICA
}
