package dev.paceline.ps.internal.server;

import dev.paceline.error.AbortedException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.NotFoundException;
import dev.paceline.ps.internal.client.Wire;
import dev.paceline.ps.internal.protocol.Ledger;
import dev.paceline.ps.internal.protocol.Ledger.Testimony;
import dev.paceline.ps.internal.server.BufferPool.Buffer;
import dev.paceline.ps.internal.server.StagedWrites.Prepared;
import dev.paceline.ps.internal.wire.Advance;
import dev.paceline.ps.internal.wire.Holdings;
import dev.paceline.ps.internal.wire.Placement;
import dev.paceline.ps.internal.wire.Settle;
import dev.paceline.ps.internal.wire.Stage;
import dev.paceline.ps.internal.wire.VariableInfo;
import dev.paceline.ps.internal.wire.Write;
import dev.paceline.strategy.internal.Cell;
import dev.paceline.strategy.internal.Operation;
import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/**
 * One server's share of one job: its variables, and the ledger of the steps that write to them.
 * Workers' calls run side by side. The ledger is locked only to decide, never while applying.
 */
final class Shard {
  private final Placement placement;
  private final Map<String, Cell> variables = new ConcurrentHashMap<>();

  /** Guarded by itself. */
  private final Ledger<StagedWrites, MemorySegment> ledger = new Ledger<>();

  Shard(Placement placement) {
    this.placement = placement;
  }

  /** Creating a variable again leaves it as it is, so that a coordinator can retry. */
  void create(VariableInfo info, MemorySegment initial) {
    Cell cell = new Cell(Wire.dtype(info), Wire.shape(info));
    cell.apply(Operation.Plain.ASSIGN, operand(initial, 0, cell));
    variables.putIfAbsent(info.getName(), cell);
  }

  /** Copies the values out, so that a slow or frozen reader holds no lock. */
  Buffer read(List<String> names, BufferPool buffers) {
    long total = 0;
    for (String name : names) {
      total += cell(name).byteSize();
    }
    Buffer values = buffers.take(total);
    long offset = 0;
    for (String name : names) {
      Cell cell = cell(name);
      cell.copyTo(values.bytes().asSlice(offset, cell.byteSize()));
      offset += cell.byteSize();
    }
    return values;
  }

  void write(long attempt, Write write, MemorySegment operand) {
    synchronized (ledger) {
      if (attempt != Wire.COORDINATOR && !ledger.admits(attempt)) {
        throw refusal();
      }
    }
    prepare(write, operand, 0).apply();
  }

  void stage(long attempt, Stage stage, Buffer bulk) {
    List<Prepared> writes = new ArrayList<>(stage.getWritesCount());
    long offset = 0;
    for (Write write : stage.getWritesList()) {
      writes.add(prepare(write, bulk.bytes(), offset));
      offset += writes.getLast().operand().byteSize();
    }
    MemorySegment result =
        TensorMemory.allocate(bulk.bytes().byteSize() - offset)
            .copyFrom(bulk.bytes().asSlice(offset));
    StagedWrites staged = new StagedWrites(writes, bulk.transfer());
    synchronized (ledger) {
      if (!ledger.stage(attempt, stage, staged, result)) {
        staged.discard();
        throw refusal();
      }
    }
    if (stage.getServersCount() == 1) {
      apply(attempt);
    }
  }

  void apply(long attempt) {
    StagedWrites staged;
    synchronized (ledger) {
      staged = ledger.apply(attempt);
    }
    if (staged != null) {
      staged.apply();
    }
  }

  List<Testimony<MemorySegment>> query(List<Long> attempts) {
    synchronized (ledger) {
      return attempts.stream().map(ledger::query).toList();
    }
  }

  void settle(Settle settle) {
    settle.getFinishList().forEach(this::apply);
    synchronized (ledger) {
      for (long attempt : settle.getDropList()) {
        StagedWrites staged = ledger.drop(attempt);
        if (staged != null) {
          staged.discard();
        }
      }
    }
  }

  void advance(Advance advance) {
    synchronized (ledger) {
      ledger.advance(advance);
    }
  }

  Holdings holdings() {
    Holdings.Builder holdings = Holdings.newBuilder().setPlacement(placement);
    variables.forEach(
        (name, cell) -> holdings.addVariables(Wire.info(name, cell.dtype(), cell.shape())));
    synchronized (ledger) {
      return holdings.addAllStaged(ledger.staged()).addAllApplied(ledger.appliedSteps()).build();
    }
  }

  private Prepared prepare(Write write, MemorySegment bulk, long offset) {
    Cell cell = cell(write.getVariable());
    Operation operation = Wire.operation(write);
    cell.reserve(operation);
    return new Prepared(cell, operation, operand(bulk, offset, cell));
  }

  private static MemorySegment operand(MemorySegment bulk, long offset, Cell cell) {
    if (cell.byteSize() > bulk.byteSize() - offset) {
      throw new InvalidArgumentException("a request has fewer bytes than its variables");
    }
    return bulk.asSlice(offset, cell.byteSize());
  }

  private Cell cell(String name) {
    Cell cell = variables.get(name);
    if (cell == null) {
      throw new NotFoundException("there is no variable '" + name + "' on this server");
    }
    return cell;
  }

  private static AbortedException refusal() {
    return new AbortedException("this run of the closure was given up, and may no longer write");
  }
}
