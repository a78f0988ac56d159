package dev.paceline.strategy;

/** How the rows of a list of ids become one row. An empty list gives zeros. */
public enum Pooling {
  /** Their sum. */
  SUM,
  /** Their sum over the length of the list. */
  MEAN,
  /** Their sum over the square root of the length of the list. */
  SQRT_N
}
