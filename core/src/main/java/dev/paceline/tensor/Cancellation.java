package dev.paceline.tensor;

import dev.paceline.error.CancelledException;
import dev.paceline.tensor.internal.Blocks;

/**
 * Lets long computations be cancelled. Short ones never look, so that clean-up code on an
 * interrupted thread can still use small tensors.
 */
final class Cancellation {
  private static final long WORK_BETWEEN_CHECKS = 1 << 20;

  private long work;

  /** Counts operations, and throws now and then if the thread is interrupted. The flag stays. */
  void advance(long operations) {
    work += operations;
    if (work >= WORK_BETWEEN_CHECKS) {
      work = 0;
      if (Thread.currentThread().isInterrupted()) {
        throw new CancelledException("interrupted during a tensor operation");
      }
    }
  }

  /** Covers [0, size) in order with blocks of at most {@link Blocks#SIZE} elements. */
  static void forEachBlock(long size, BlockAction action) {
    Cancellation cancellation = new Cancellation();
    for (long first = 0; first < size; first += Blocks.SIZE) {
      int count = Blocks.count(first, size);
      action.run(first, count);
      cancellation.advance(count);
    }
  }

  interface BlockAction {
    void run(long first, int count);
  }
}
