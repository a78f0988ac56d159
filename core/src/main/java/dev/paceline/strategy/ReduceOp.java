package dev.paceline.strategy;

/** How values from several replicas or ranks combine, element by element. */
public enum ReduceOp {
  SUM,
  MEAN,
  MIN,
  MAX,
  PRODUCT
}
