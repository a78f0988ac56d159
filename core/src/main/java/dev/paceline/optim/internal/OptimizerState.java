package dev.paceline.optim.internal;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.optim.Optimizer;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Shape;
import dev.paceline.tensor.internal.Blocks;
import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.Optional;
import java.util.SequencedMap;

/**
 * What an optimizer remembers about one variable: its slots and its count of updates. Not
 * thread-safe.
 *
 * <p>An update gives the same bits on every machine, with or without the Vector API, so replicas
 * that apply the same gradients stay identical.
 */
public final class OptimizerState {
  private final UpdateKernel kernel;
  private final Rule rule;
  private final DType dtype;
  private final long elements;
  private final MemorySegment[] slots;
  private long updates;

  OptimizerState(UpdateLoops loops, Optimizer optimizer, DType dtype, long elements) {
    this.kernel = new UpdateKernel(loops, dtype);
    this.rule = Rule.of(optimizer);
    this.dtype = dtype;
    this.elements = elements;
    this.slots = new MemorySegment[rule.slotNames().size()];
    Arrays.setAll(slots, _ -> TensorMemory.allocateNative(elements * slotType().byteSize()));
  }

  /** Allocates every slot, off the heap, so that {@link #apply} needs no memory. */
  public static OptimizerState create(Optimizer optimizer, DType dtype, long elements) {
    if (!dtype.isFloating()) {
      throw new InvalidArgumentException("an optimizer needs floating-point weights, not " + dtype);
    }
    return new OptimizerState(UpdateLoops.fastest(), optimizer, dtype, Shape.of(elements).size());
  }

  /** An optimizer that the states of this {@link #ruleName} serve, if there is such a rule. */
  public static Optional<Optimizer> exampleOf(String ruleName) {
    return Arrays.stream(Rule.values())
        .filter(rule -> rule.storedName().equals(ruleName))
        .findFirst()
        .map(Rule::example);
  }

  /** What checkpoints call this kind of state. The names are kept for good. */
  public String ruleName() {
    return rule.storedName();
  }

  /** Whether the optimizer uses the same slots as the one that this state was created for. */
  public boolean serves(Optimizer optimizer) {
    return Rule.of(optimizer) == rule;
  }

  /** Updates the weights in place. */
  public void apply(Optimizer optimizer, MemorySegment weights, MemorySegment gradient) {
    apply(optimizer, weights, gradient, 1);
  }

  /**
   * Updates the weights in place, as if the gradient had been multiplied by {@code gradientScale}.
   * Given an optimizer that it {@link #serves} and segments of the variable's type and size, this
   * cannot fail, and it ignores interrupts. It does not check that the gradient is finite.
   */
  public void apply(
      Optimizer optimizer, MemorySegment weights, MemorySegment gradient, double gradientScale) {
    check(optimizer, weights, gradient, elements);
    try (UpdateKernel update = begin(optimizer, gradientScale, false)) {
      update.run(weights, slots, 0, gradient, 0, elements);
    }
  }

  /**
   * Like {@link #apply}, for a gradient that has only some rows of {@code width} elements. It
   * counts as an update even if it has none. The other rows stay as they are, but for those that
   * momentum carries on, as it does in PyTorch.
   *
   * @param rows int64 indices, ascending and in range
   */
  public void applyRows(
      Optimizer optimizer,
      MemorySegment weights,
      MemorySegment rows,
      long width,
      MemorySegment gradient,
      double gradientScale) {
    long count = rows.byteSize() / Long.BYTES;
    check(optimizer, weights, gradient, count * width);
    try (UpdateKernel update = begin(optimizer, gradientScale, true)) {
      long done = 0;
      for (long i = 0; i <= count; i++) {
        long first = i < count ? rows.getAtIndex(Blocks.LONG, i) * width : elements;
        if (rule == Rule.MOMENTUM) {
          update.run(weights, slots, done, null, 0, first - done);
        }
        if (i < count) {
          update.run(weights, slots, first, gradient, i * width, width);
          done = first + width;
        }
      }
    }
  }

  /** The number of updates so far, which is the step at which the schedule is next read. */
  public long updates() {
    return updates;
  }

  /** Restores the count. */
  public void setUpdates(long updates) {
    if (updates < 0) {
      throw new InvalidArgumentException("a count of updates cannot be " + updates);
    }
    this.updates = updates;
  }

  /** The live slots by PyTorch's names for them, each with one element for each weight. */
  public SequencedMap<String, MemorySegment> slots() {
    SequencedMap<String, MemorySegment> named = new LinkedHashMap<>();
    for (int slot = 0; slot < slots.length; slot++) {
      named.put(rule.slotNames().get(slot), slots[slot]);
    }
    return Collections.unmodifiableSequencedMap(named);
  }

  /** The type of the slots' elements: float64 for float64 weights, and otherwise float32. */
  public DType slotType() {
    return dtype == DType.FLOAT64 ? DType.FLOAT64 : DType.FLOAT32;
  }

  private void check(
      Optimizer optimizer, MemorySegment weights, MemorySegment gradient, long gradientElements) {
    if (!serves(optimizer)) {
      throw new InvalidArgumentException(
          "state with slots " + rule.slotNames() + " cannot serve " + optimizer);
    }
    long bytes = elements * dtype.byteSize();
    if (weights.byteSize() != bytes || gradient.byteSize() != gradientElements * dtype.byteSize()) {
      throw new InvalidArgumentException(
          "%s[%s] takes %s bytes, but the weights have %s and the gradient has %s"
              .formatted(dtype, elements, bytes, weights.byteSize(), gradient.byteSize()));
    }
  }

  /** The first update sets the initial values, so one that was reserved and dropped has no say. */
  private UpdateKernel begin(Optimizer optimizer, double scale, boolean sparse) {
    double initial = Rule.initialValue(optimizer);
    if (updates == 0 && initial != 0) {
      for (long i = 0; i < elements; i++) {
        if (dtype == DType.FLOAT64) {
          slots[0].setAtIndex(Blocks.DOUBLE, i, initial);
        } else {
          slots[0].setAtIndex(Blocks.FLOAT, i, (float) initial);
        }
      }
    }
    return kernel.begin(optimizer, updates++, scale, sparse);
  }
}
