package dev.paceline.ps.internal.server;

import dev.paceline.ps.internal.server.BufferPool.Buffer;
import dev.paceline.strategy.internal.Cell;
import dev.paceline.strategy.internal.Operation;
import java.lang.foreign.MemorySegment;
import java.util.List;

/**
 * A step's writes to this server, checked and with all memory reserved, so applying cannot fail.
 */
record StagedWrites(List<Prepared> writes, Buffer operands) {
  record Prepared(Cell cell, Operation operation, MemorySegment operand) {
    void apply() {
      cell.apply(operation, operand);
    }
  }

  void apply() {
    writes.forEach(Prepared::apply);
    operands.close();
  }

  void discard() {
    operands.close();
  }
}
