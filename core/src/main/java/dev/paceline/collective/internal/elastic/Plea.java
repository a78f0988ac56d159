package dev.paceline.collective.internal.elastic;

import dev.paceline.strategy.internal.Wish;

/**
 * The part of a vote that preemption notices cause: one member's, or the sum of all.
 *
 * @param leavers how many have a notice, and could simply leave
 * @param bound how many have a notice that ends the job, as when they host its rendezvous
 * @param wish what they ask of the job if they cannot leave
 */
public record Plea(int leavers, int bound, Wish wish) {
  public static final Plea NONE = new Plea(0, 0, Wish.NONE);

  /** Whether a group of this size goes on, and keeps its state, when those with a notice leave. */
  boolean letsLeave(int size, int minWorkers) {
    return leavers > 0 && bound == 0 && size - leavers >= minWorkers;
  }
}
