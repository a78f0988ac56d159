package dev.paceline.ps.internal.server;

import dev.paceline.error.AbortedException;
import dev.paceline.error.PacelineException;
import dev.paceline.ps.internal.client.Wire;
import dev.paceline.ps.internal.protocol.Ledger;
import dev.paceline.ps.internal.protocol.Ledger.Testimony;
import dev.paceline.ps.internal.server.BufferPool.Buffer;
import dev.paceline.ps.internal.wire.Advance;
import dev.paceline.ps.internal.wire.CheckpointReply;
import dev.paceline.ps.internal.wire.Holdings;
import dev.paceline.ps.internal.wire.Placement;
import dev.paceline.ps.internal.wire.RoundRequest;
import dev.paceline.ps.internal.wire.RoundStatus;
import dev.paceline.ps.internal.wire.RoundsInfo;
import dev.paceline.ps.internal.wire.Settle;
import dev.paceline.ps.internal.wire.Stage;
import dev.paceline.ps.internal.wire.StepRange;
import dev.paceline.ps.internal.wire.Write;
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
  private final Parts parts = new Parts();
  private final Tables tables = new Tables();
  private final Map<String, Rounds> rounds = new ConcurrentHashMap<>();

  /** Guarded by itself. */
  private final Ledger<StagedWrites, MemorySegment> ledger = new Ledger<>();

  private volatile boolean isWhole = true;

  Shard(Placement placement) {
    this.placement = placement;
  }

  Parts parts() {
    return parts;
  }

  Tables tables() {
    return tables;
  }

  void write(long attempt, List<Write> writes, MemorySegment bulk) {
    synchronized (ledger) {
      if (attempt != Wire.COORDINATOR && !ledger.admits(attempt)) {
        throw refusal();
      }
    }
    prepare(attempt, writes, new Operands(bulk)).forEach(Change::apply);
  }

  void stage(long attempt, Stage stage, Buffer bulk) {
    Operands operands = new Operands(bulk.bytes());
    List<Change> writes = prepare(attempt, stage.getWritesList(), operands);
    MemorySegment rest = operands.rest();
    StagedWrites staged = new StagedWrites(writes, bulk.transfer());
    try {
      MemorySegment result = TensorMemory.allocate(rest.byteSize()).copyFrom(rest);
      synchronized (ledger) {
        if (!ledger.stage(attempt, stage, staged, result)) {
          throw refusal();
        }
      }
    } catch (PacelineException e) {
      staged.discard();
      throw e;
    }
    if (stage.getServersCount() == 1) {
      apply(attempt);
    }
  }

  RoundStatus round(long attempt, RoundRequest request) {
    if (request.getKind() != RoundRequest.Kind.STATUS && isOver(attempt)) {
      throw refusal();
    }
    return rounds(request.getRounds()).answer(attempt, request, this::isOver);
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

  /** What a cut has to know. */
  CheckpointReply attempts() {
    synchronized (ledger) {
      return CheckpointReply.newBuilder()
          .addAllStaged(ledger.staged())
          .addAllApplied(ledger.applied())
          .build();
    }
  }

  List<StepRange> appliedSteps() {
    synchronized (ledger) {
      return ledger.appliedSteps();
    }
  }

  void forgetSteps() {
    synchronized (ledger) {
      ledger.forgetSteps();
    }
  }

  /** Brackets a restore. Gradients that wait in a round were taken for the former weights. */
  void markWhole(boolean whole) {
    isWhole = whole;
    rounds.clear();
  }

  Holdings holdings() {
    Holdings.Builder holdings =
        Holdings.newBuilder().setPlacement(isWhole ? placement : Placement.getDefaultInstance());
    parts.all().forEach(part -> holdings.addVariables(part.info()));
    holdings.addAllTables(tables.infos());
    synchronized (ledger) {
      return holdings.addAllStaged(ledger.staged()).addAllApplied(ledger.appliedSteps()).build();
    }
  }

  private List<Change> prepare(long attempt, List<Write> writes, Operands operands) {
    List<Change> changes = new ArrayList<>(writes.size());
    try {
      writes.forEach(write -> changes.add(prepare(attempt, write, operands)));
    } catch (PacelineException e) {
      changes.forEach(Change::discard);
      throw e;
    }
    return changes;
  }

  private Change prepare(long attempt, Write write, Operands operands) {
    return switch (write.getKind()) {
      case CONTRIBUTE ->
          rounds(write.getContribution().getRounds())
              .prepare(attempt, write.getContribution(), operands);
      case DESCEND_TABLE -> tables.prepare(write, operands);
      default -> parts.get(write.getVariable(), write.getPart()).prepare(write, operands);
    };
  }

  private Rounds rounds(RoundsInfo info) {
    return rounds.computeIfAbsent(info.getName(), _ -> new Rounds(info, parts));
  }

  private boolean isOver(long attempt) {
    synchronized (ledger) {
      return ledger.isOver(attempt);
    }
  }

  private static AbortedException refusal() {
    return new AbortedException("this run of the closure was given up, and may no longer write");
  }
}
