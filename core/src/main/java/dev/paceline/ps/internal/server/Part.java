package dev.paceline.ps.internal.server;

import dev.paceline.ps.internal.client.RowSplit;
import dev.paceline.ps.internal.client.Wire;
import dev.paceline.ps.internal.wire.VariablePart;
import dev.paceline.ps.internal.wire.Write;
import dev.paceline.strategy.internal.Cell;
import dev.paceline.strategy.internal.Operation;
import java.lang.foreign.MemorySegment;

/** A run of one variable's rows, or all of them, and where in the variable they belong. */
record Part(VariablePart info, Cell cell) {
  static Part create(VariablePart info, MemorySegment initial) {
    Cell cell = new Cell(Wire.dtype(info.getVariable()), RowSplit.of(info).shape(info.getIndex()));
    cell.apply(Operation.Plain.ASSIGN, new Operands(initial).take(cell.byteSize()));
    return new Part(info, cell);
  }

  String name() {
    return info.getVariable().getName();
  }

  Change prepare(Write write, Operands operands) {
    Operation operation = Wire.operation(write);
    cell.reserve(operation);
    MemorySegment operand = operands.take(cell.byteSize());
    return () -> cell.apply(operation, operand);
  }
}
