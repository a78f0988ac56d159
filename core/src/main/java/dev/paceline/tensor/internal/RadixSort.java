package dev.paceline.tensor.internal;

import java.util.Arrays;

/** Sorts in a few linear passes, and in fewer the closer together the values lie. */
public final class RadixSort {
  private static final int SHORT_LIST = 512;

  private RadixSort() {}

  /** The positions of the values from least to greatest. Equal values keep their order. */
  public static int[] order(long[] values) {
    int[] order = new int[values.length];
    long least = Long.MAX_VALUE;
    long greatest = Long.MIN_VALUE;
    for (int i = 0; i < values.length; i++) {
      order[i] = i;
      least = Math.min(least, values[i]);
      greatest = Math.max(greatest, values[i]);
    }
    int bits = Long.SIZE - Long.numberOfLeadingZeros(greatest - least);
    int digitBits = values.length < SHORT_LIST ? 6 : 11;
    int[] starts = new int[1 << digitBits];
    int[] next = new int[values.length];
    for (int shift = 0; shift < bits; shift += digitBits) {
      pass(values, least, shift, starts, order, next);
      int[] former = order;
      order = next;
      next = former;
    }
    return order;
  }

  private static void pass(
      long[] values, long least, int shift, int[] starts, int[] order, int[] next) {
    int mask = starts.length - 1;
    Arrays.fill(starts, 0);
    for (long value : values) {
      starts[(int) ((value - least) >>> shift) & mask]++;
    }
    for (int digit = 0, total = 0; digit < starts.length; digit++) {
      total += starts[digit];
      starts[digit] = total - starts[digit];
    }
    for (int position : order) {
      next[starts[(int) ((values[position] - least) >>> shift) & mask]++] = position;
    }
  }
}
