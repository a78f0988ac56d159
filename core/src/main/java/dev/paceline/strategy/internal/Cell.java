package dev.paceline.strategy.internal;

import dev.paceline.checkpoint.internal.Trainable;
import dev.paceline.error.InternalException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.optim.Optimizer;
import dev.paceline.optim.internal.OptimizerState;
import dev.paceline.strategy.internal.Operation.Descend;
import dev.paceline.strategy.internal.Operation.Plain;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Shape;
import dev.paceline.tensor.internal.Blocks;
import dev.paceline.tensor.internal.Combine;
import dev.paceline.tensor.internal.Kernels;
import dev.paceline.tensor.internal.Rows;
import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;

/** The memory of one variable, with its optimizer state. Each call is atomic. */
public final class Cell implements Trainable {
  private final DType dtype;
  private final Shape shape;
  private final MemorySegment value;
  private final List<OptimizerState> states = new ArrayList<>(1);

  /** Allocates a value of zeros, off the heap. */
  public Cell(DType dtype, Shape shape) {
    this.dtype = dtype;
    this.shape = shape;
    this.value = TensorMemory.allocateNative(Math.multiplyExact(shape.size(), dtype.byteSize()));
  }

  static boolean supports(DType dtype, Operation operation) {
    return operation instanceof Descend
        ? dtype.isFloating()
        : operation == Plain.ASSIGN || dtype != DType.BOOL;
  }

  public DType dtype() {
    return dtype;
  }

  public Shape shape() {
    return shape;
  }

  public long byteSize() {
    return value.byteSize();
  }

  /** Does all that could fail in {@link #apply}: the checks, and allocating optimizer state. */
  public void reserve(Operation operation) {
    if (!supports(dtype, operation)) {
      throw new InvalidArgumentException("a " + dtype + " variable does not allow " + operation);
    }
    if (operation instanceof Descend descend) {
      stateFor(descend.optimizer());
    }
  }

  /** Applies an update that the variable has checked. */
  public void apply(Update update) {
    MemorySegment operand = TensorMemory.bytes(update.operand());
    if (update.rows() == null) {
      apply(update.operation(), operand);
    } else {
      applyRows(update.operation(), TensorMemory.bytes(update.rows()), operand);
    }
  }

  public synchronized void apply(Operation operation, MemorySegment operand) {
    switch (operation) {
      case Plain.ASSIGN -> value.copyFrom(operand);
      case Plain.ADD -> Kernels.combine(Combine.ADD, dtype, value, operand, value);
      case Plain.SUBTRACT -> Kernels.combine(Combine.SUBTRACT, dtype, value, operand, value);
      case Descend(Optimizer optimizer, double scale) ->
          stateFor(optimizer).apply(optimizer, value, operand, scale);
    }
  }

  /**
   * Updates the rows that {@code rows} names, which have passed {@link #checkRows}, with one row of
   * the operand each. The operation is not {@code ASSIGN}.
   */
  public synchronized void applyRows(
      Operation operation, MemorySegment rows, MemorySegment operand) {
    switch (operation) {
      case Plain.ASSIGN -> throw new InternalException("rows cannot be assigned");
      case Plain.ADD -> Rows.combine(Combine.ADD, dtype, value, rows, operand);
      case Plain.SUBTRACT -> Rows.combine(Combine.SUBTRACT, dtype, value, rows, operand);
      case Descend(Optimizer optimizer, double scale) ->
          stateFor(optimizer)
              .applyRows(optimizer, value, rows, rowBytes() / dtype.byteSize(), operand, scale);
    }
  }

  /** Refuses int64 row indices unless they ascend and are all in range. */
  public void checkRows(MemorySegment rows) {
    long height = shape.rank() == 0 ? 0 : shape.dim(0);
    long previous = -1;
    for (long i = 0; i < rows.byteSize() / Long.BYTES; i++) {
      long row = rows.getAtIndex(Blocks.LONG, i);
      if (row <= previous || row >= height) {
        throw new InvalidArgumentException("row " + row + " is out of order or outside " + shape);
      }
      previous = row;
    }
  }

  public long rowBytes() {
    return shape.rank() == 0 ? byteSize() : byteSize() / Math.max(1, shape.dim(0));
  }

  /** Copies out rows that have passed {@link #checkRows}. */
  public synchronized void copyRowsTo(MemorySegment rows, MemorySegment target) {
    long rowBytes = rowBytes();
    for (long i = 0; i < rows.byteSize() / Long.BYTES; i++) {
      long row = rows.getAtIndex(Blocks.LONG, i);
      MemorySegment.copy(value, row * rowBytes, target, i * rowBytes, rowBytes);
    }
  }

  public synchronized void copyTo(MemorySegment target) {
    target.copyFrom(value);
  }

  /** The live value, for an owner that excludes updates by other means. */
  @Override
  public MemorySegment value() {
    return value;
  }

  @Override
  public synchronized List<OptimizerState> states() {
    return List.copyOf(states);
  }

  @Override
  public synchronized void forgetStates() {
    states.clear();
  }

  @Override
  public synchronized OptimizerState stateFor(Optimizer optimizer) {
    for (OptimizerState state : states) {
      if (state.serves(optimizer)) {
        return state;
      }
    }
    states.add(OptimizerState.create(optimizer, dtype, shape.size()));
    return states.getLast();
  }
}
