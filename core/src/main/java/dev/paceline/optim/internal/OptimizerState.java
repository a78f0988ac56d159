package dev.paceline.optim.internal;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.optim.Optimizer;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Shape;
import dev.paceline.tensor.internal.Blocks;
import dev.paceline.tensor.internal.FloatBlock;
import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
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
  private final UpdateLoops loops;
  private final Rule rule;
  private final DType dtype;
  private final long elements;
  private final MemorySegment[] slots;
  private final Coefficients coefficients = new Coefficients();
  private long updates;

  OptimizerState(UpdateLoops loops, Optimizer optimizer, DType dtype, long elements) {
    this.loops = loops;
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
    check(optimizer, weights, gradient);
    coefficients.set(optimizer, updates, gradientScale);
    try (Blocks blocks = Blocks.ofThisThread()) {
      for (long first = 0; first < elements; first += Blocks.SIZE) {
        if (dtype == DType.FLOAT64) {
          updateDoubles(blocks, weights, gradient, first);
        } else {
          updateFloats(blocks, weights, gradient, first);
        }
      }
    }
    updates++;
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

  private void check(Optimizer optimizer, MemorySegment weights, MemorySegment gradient) {
    if (!serves(optimizer)) {
      throw new InvalidArgumentException(
          "state with slots " + rule.slotNames() + " cannot serve " + optimizer);
    }
    long bytes = elements * dtype.byteSize();
    if (weights.byteSize() != bytes || gradient.byteSize() != bytes) {
      throw new InvalidArgumentException(
          "%s[%s] takes %s bytes, but the weights have %s and the gradient has %s"
              .formatted(dtype, elements, bytes, weights.byteSize(), gradient.byteSize()));
    }
  }

  private void updateFloats(
      Blocks blocks, MemorySegment weights, MemorySegment gradient, long first) {
    int count = Blocks.count(first, elements);
    FloatBlock w = blocks.view(2).over(dtype, weights, first, count);
    FloatBlock g = blocks.view(3).over(dtype, gradient, first, count);
    for (int slot = 0; slot < slots.length; slot++) {
      blocks.view(slot).over(DType.FLOAT32, slots[slot], first, count);
    }
    switch (rule) {
      case DESCENT -> loops.descent(coefficients, w, g, count);
      case MOMENTUM -> loops.momentum(coefficients, w, g, blocks.view(0), count);
      case ADAM -> loops.adam(coefficients, w, g, blocks.view(0), blocks.view(1), count);
    }
    w.save();
    for (int slot = 0; slot < slots.length; slot++) {
      blocks.view(slot).save();
    }
  }

  private void updateDoubles(
      Blocks blocks, MemorySegment weights, MemorySegment gradient, long first) {
    int count = Blocks.count(first, elements);
    double[] w = blocks.doubles(2);
    double[] g = blocks.doubles(3);
    blocks.read(dtype, weights, first, w, count);
    blocks.read(dtype, gradient, first, g, count);
    for (int slot = 0; slot < slots.length; slot++) {
      blocks.read(DType.FLOAT64, slots[slot], first, blocks.doubles(slot), count);
    }
    switch (rule) {
      case DESCENT -> loops.descent(coefficients, w, g, count);
      case MOMENTUM -> loops.momentum(coefficients, w, g, blocks.doubles(0), count);
      case ADAM -> loops.adam(coefficients, w, g, blocks.doubles(0), blocks.doubles(1), count);
    }
    blocks.write(w, count, dtype, weights, first);
    for (int slot = 0; slot < slots.length; slot++) {
      blocks.write(blocks.doubles(slot), count, DType.FLOAT64, slots[slot], first);
    }
  }

  private enum Rule {
    DESCENT,
    MOMENTUM,
    ADAM;

    static Rule of(Optimizer optimizer) {
      return switch (optimizer) {
        case Optimizer.Sgd sgd -> sgd.momentum() == 0 ? DESCENT : MOMENTUM;
        case Optimizer.Adam _ -> ADAM;
      };
    }

    String storedName() {
      return name().toLowerCase(Locale.ROOT);
    }

    Optimizer example() {
      return switch (this) {
        case DESCENT -> Optimizer.sgd(1);
        case MOMENTUM -> Optimizer.sgd(1).momentum(0.9);
        case ADAM -> Optimizer.adam(1);
      };
    }

    List<String> slotNames() {
      return switch (this) {
        case DESCENT -> List.of();
        case MOMENTUM -> List.of("momentum_buffer");
        case ADAM -> List.of("exp_avg", "exp_avg_sq");
      };
    }
  }
}
