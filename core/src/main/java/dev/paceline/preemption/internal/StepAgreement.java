package dev.paceline.preemption.internal;

import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/**
 * Finds a step boundary at which all workers of a fixed group can meet, however far apart they are,
 * and without a word between them until one has a notice.
 *
 * <p>A worker with a notice <em>proposes</em> the first boundary that it has not passed, and so
 * does each worker that hears of a proposal, even in the middle of a step. It does not pass that
 * boundary until it knows all proposals. The latest is therefore one that nobody has passed, and
 * they meet there, and at each boundary after it. Where steps hold a collective, that is at most
 * one step after the first proposal. A worker whose loop has ended proposes {@link #NEVER}, which
 * lets the others finish too.
 */
final class StepAgreement {
  static final long NEVER = Long.MAX_VALUE;
  private static final long UNKNOWN = -1;

  enum Action {
    PASS,
    /** Ask again after the next proposal. */
    WAIT,
    MEET
  }

  private final int rank;
  private final long[] proposals;
  private long boundary;

  StepAgreement(int rank, int size) {
    this.rank = rank;
    this.proposals = new long[size];
    Arrays.fill(proposals, UNKNOWN);
  }

  /** Returns whether this worker now has a {@link #proposal} to publish. */
  boolean propose() {
    return proposeOnce(boundary);
  }

  /** The loop has ended. Returns what {@link #propose} does. */
  boolean finish() {
    return proposeOnce(NEVER);
  }

  /** After this, this worker has a {@link #proposal} too. */
  void heard(int from, long proposal) {
    proposals[from] = proposal;
    propose();
  }

  long proposal() {
    return proposals[rank];
  }

  /** The ranks whose proposals are still to come. */
  List<Integer> missing() {
    return IntStream.range(0, proposals.length)
        .filter(i -> proposals[i] == UNKNOWN)
        .boxed()
        .toList();
  }

  /** What to do at the boundary before the next step, which is passed unless this says to wait. */
  Action atBoundary() {
    if (proposal() == UNKNOWN) {
      boundary++;
      return Action.PASS;
    }
    long latest = Arrays.stream(proposals).max().orElseThrow();
    // Even if a later one is known: a worker that has not heard yet would run ahead with this one.
    if (latest != NEVER && !missing().isEmpty()) {
      return Action.WAIT;
    }
    return boundary++ >= latest ? Action.MEET : Action.PASS;
  }

  private boolean proposeOnce(long proposal) {
    if (proposal() != UNKNOWN) {
      return false;
    }
    proposals[rank] = proposal;
    return true;
  }
}
