package dev.paceline.cli.chaos;

/** A way for the workload to spoil one step on purpose, which shows that the check can fail. */
public enum Sabotage {
  NONE,
  LOSE,
  DOUBLE,
  PART;

  /** How often the spoiled step counts in one of the tallies. */
  int times(int tally) {
    return switch (this) {
      case NONE -> 1;
      case LOSE -> 0;
      case DOUBLE -> 2;
      case PART -> tally == 0 ? 0 : 1;
    };
  }
}
