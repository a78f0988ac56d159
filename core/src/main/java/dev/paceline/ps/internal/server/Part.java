package dev.paceline.ps.internal.server;

import dev.paceline.checkpoint.internal.Slice;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.optim.internal.OptimizerState;
import dev.paceline.ps.internal.client.RowSplit;
import dev.paceline.ps.internal.client.Wire;
import dev.paceline.ps.internal.wire.PartImage;
import dev.paceline.ps.internal.wire.Piece;
import dev.paceline.ps.internal.wire.StateImage;
import dev.paceline.ps.internal.wire.VariablePart;
import dev.paceline.ps.internal.wire.Write;
import dev.paceline.strategy.internal.Cell;
import dev.paceline.strategy.internal.Operation;
import dev.paceline.tensor.Shape;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** A run of one variable's rows, or all of them, and where in the variable they belong. */
record Part(VariablePart info, Cell cell) {
  static Part create(VariablePart info, MemorySegment initial) {
    Part part = zeros(info);
    part.cell.apply(Operation.Plain.ASSIGN, new Operands(initial).take(part.cell.byteSize()));
    return part;
  }

  static Part zeros(VariablePart info) {
    Shape shape = RowSplit.of(info).shape(info.getIndex());
    return new Part(info, new Cell(Wire.dtype(info.getVariable()), shape));
  }

  /** The part as a checkpoint sees it. */
  Slice slice() {
    RowSplit split = RowSplit.of(info);
    int index = info.getIndex();
    return new Slice(
        name(),
        cell.dtype(),
        split.whole(),
        split.firstRow(index),
        split.firstRow(index + 1),
        cell);
  }

  String name() {
    return info.getVariable().getName();
  }

  void writeTo(Image image) {
    PartImage.Builder part = PartImage.newBuilder().setPart(info);
    List<MemorySegment> memory = new ArrayList<>(List.of(cell.value()));
    for (OptimizerState state : cell.states()) {
      part.addStatesBuilder().setRule(state.ruleName()).setUpdates(state.updates());
      memory.addAll(state.slots().values());
    }
    image.add(Piece.newBuilder().setPart(part), memory);
  }

  void read(PartImage image, Image.Source bulk) throws IOException {
    bulk.fill(cell.value());
    for (StateImage stored : image.getStatesList()) {
      OptimizerState state =
          cell.stateFor(OptimizerState.exampleOf(stored.getRule()).orElseThrow());
      state.setUpdates(stored.getUpdates());
      for (MemorySegment slot : state.slots().values()) {
        bulk.fill(slot);
      }
    }
  }

  /** Checks the write, and reserves the memory that applying it takes. */
  CellWrite prepare(Write write, Operands operands) {
    Operation operation = Wire.operation(write);
    cell.reserve(operation);
    if (!write.hasRows()) {
      return new CellWrite(cell, operation, null, operands.take(cell.byteSize()));
    }
    if (operation == Operation.Plain.ASSIGN) {
      throw new InvalidArgumentException("rows cannot be assigned");
    }
    MemorySegment ids = takeIds(write.getRows(), operands);
    return new CellWrite(cell, operation, ids, operands.take(write.getRows() * cell.rowBytes()));
  }

  MemorySegment takeIds(long count, Operands operands) {
    MemorySegment ids = operands.takeLongs(count);
    cell.checkRows(ids);
    return ids;
  }

  /** A write to a whole part, or to the rows with these ids. */
  record CellWrite(
      Cell cell, Operation operation, @Nullable MemorySegment ids, MemorySegment operand)
      implements Change {
    @Override
    public void apply() {
      if (ids == null) {
        cell.apply(operation, operand);
      } else {
        cell.applyRows(operation, ids, operand);
      }
    }
  }
}
