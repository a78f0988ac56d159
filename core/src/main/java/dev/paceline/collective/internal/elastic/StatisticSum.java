package dev.paceline.collective.internal.elastic;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Tensor;
import dev.paceline.tensor.internal.Combine;
import dev.paceline.tensor.internal.Kernels;
import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;

/**
 * One running statistic's part in a step: {@code value = (1 - drop) * value + addend + increment}.
 * The workers take the weighted mean of the drop and the addend, and the sum of the increment,
 * which is what a worker that drops nothing asks for. Zeros leave the value exactly as it is.
 *
 * <pre>| drop | addend ... | increment ... |   in float64</pre>
 */
final class StatisticSum {
  private static final DType WIDE = DType.FLOAT64;

  private final Holding holding;
  private final DType dtype;
  private final MemorySegment rule;
  private final MemorySegment addend;
  private final MemorySegment increment;
  private final MemorySegment scratch;

  StatisticSum(Holding holding, MemorySegment rule) {
    this.holding = holding;
    this.dtype = holding.spec().dtype();
    this.rule = rule;
    this.addend = rule.asSlice(Double.BYTES, holding.spec().shape().size() * Double.BYTES);
    this.increment = rule.asSlice(Double.BYTES + addend.byteSize());
    this.scratch = TensorMemory.allocateNative(addend.byteSize());
  }

  static long numbersFor(Holding holding) {
    return 1 + 2 * holding.spec().shape().size();
  }

  /** Follows the rule so far with another. */
  void update(double keep, Tensor next) {
    if (!(keep >= 0 && keep <= 1)) {
      throw new InvalidArgumentException("a statistic keeps from 0 to 1 of itself, not " + keep);
    }
    rule.set(JAVA_DOUBLE, 0, 1 - keep * (1 - drop()));
    Kernels.convert(dtype, TensorMemory.bytes(next), WIDE, scratch);
    Kernels.scale(WIDE, addend, keep, addend);
    Kernels.combine(Combine.ADD, WIDE, addend, scratch, addend);
  }

  void weigh(double denominator) {
    if (drop() == 0) {
      increment.copyFrom(addend);
      addend.fill((byte) 0);
    } else {
      Kernels.scale(WIDE, rule, denominator, rule);
    }
  }

  boolean isFinite() {
    return Kernels.allFinite(WIDE, rule);
  }

  void apply(double denominator) {
    if (isZero()) {
      return;
    }
    double keep = 1 - drop() / denominator;
    MemorySegment value = holding.value();
    Kernels.convert(dtype, value, WIDE, scratch);
    for (long i = 0; i < scratch.byteSize() / Double.BYTES; i++) {
      double kept = keep == 0 ? 0 : keep * scratch.getAtIndex(JAVA_DOUBLE, i);
      double next = kept + addend.getAtIndex(JAVA_DOUBLE, i) / denominator;
      next += increment.getAtIndex(JAVA_DOUBLE, i);
      scratch.setAtIndex(JAVA_DOUBLE, i, dtype.isFloating() ? next : Math.rint(next));
    }
    Kernels.convert(WIDE, scratch, dtype, value);
  }

  @Override
  public String toString() {
    return holding.spec().toString();
  }

  private boolean isZero() {
    for (long i = 0; i < rule.byteSize() / Double.BYTES; i++) {
      if (rule.getAtIndex(JAVA_DOUBLE, i) != 0) {
        return false;
      }
    }
    return true;
  }

  private double drop() {
    return rule.get(JAVA_DOUBLE, 0);
  }
}
