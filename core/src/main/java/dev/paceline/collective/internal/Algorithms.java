package dev.paceline.collective.internal;

import dev.paceline.collective.internal.Call.Kind;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Carries out calls. The ranks first compare their calls on the {@link Board}. Small operands ride
 * along, and each rank then works out the result by itself; large ones go round the {@link Ring}.
 */
final class Algorithms {
  /** With shared memory a step of the ring is so cheap that it wins from a much smaller size. */
  private static final long SHARED_MEMORY_NOTE_BYTES = 4 << 10;

  private final int rank;
  private final int ranks;
  private final Board board;
  private final Ring ring;
  private final Fusion fusion;
  private final Disagreement disagreement;
  private long noteBytes;

  Algorithms(Neighbours links, List<Member> members, Waiter waiter, Arena arena) {
    rank = links.rank();
    ranks = links.size();
    board = new Board(links, waiter, arena);
    ring = new Ring(links, waiter);
    fusion = new Fusion(ring, ranks, arena);
    disagreement = new Disagreement(board, members);
    noteBytes = board.capacity();
  }

  /** Must be called by all ranks or by none. */
  void tuneForSharedMemory() {
    noteBytes = Math.min(noteBytes, SHARED_MEMORY_NOTE_BYTES);
  }

  /**
   * Makes the call, or returns why all ranks refuse it, in which case no operand has changed and
   * the links are ready for the next. An exception leaves both in an unknown state.
   */
  @Nullable String run(Call call) {
    String flaw = call.flaw(ranks);
    // A flawed call is announced too, or the other ranks would wait for it.
    long fingerprint = call.fingerprint() + (flaw == null ? 0 : flaw.hashCode());
    long bytes = flaw == null ? contributionBytes(call) : 0;
    boolean small = bytes <= noteBytes;
    boolean contributes =
        flaw == null && small && (call.kind() != Kind.BROADCAST || call.root() == rank);
    MemorySegment note = board.draft(fingerprint, contributes ? bytes : 0);
    if (contributes) {
      fill(note, call);
    }
    board.exchange();
    for (int other = 1; other < ranks; other++) {
      if (board.fingerprint(other) != board.fingerprint(0)) {
        return disagreement.explain(call, flaw, other);
      }
    }
    if (flaw != null) {
      return "cannot do " + call + ": " + flaw;
    }
    if (small) {
      finishFromNotes(call);
    } else if (ranks > 1) {
      finishOnRing(call);
    }
    return null;
  }

  private MemorySegment contribution(Call call, Operand operand) {
    return call.kind() == Kind.ALL_GATHER ? operand.part(rank, ranks) : operand.memory();
  }

  private long contributionBytes(Call call) {
    long bytes = 0;
    for (Operand operand : call.operands()) {
      bytes += Board.padded(contribution(call, operand).byteSize());
    }
    return bytes;
  }

  private void fill(MemorySegment note, Call call) {
    long offset = 0;
    for (Operand operand : call.operands()) {
      MemorySegment contribution = contribution(call, operand);
      MemorySegment.copy(contribution, 0, note, offset, contribution.byteSize());
      offset += Board.padded(contribution.byteSize());
    }
  }

  private void finishFromNotes(Call call) {
    long offset = 0;
    for (Operand operand : call.operands()) {
      long bytes = contribution(call, operand).byteSize();
      if (call.kind().reduces()) {
        reduceNotes(offset, operand.memory(), new Reduction(call.op(), operand.dtype(), ranks));
      } else if (call.kind() == Kind.ALL_GATHER) {
        for (int source = 0; source < ranks; source++) {
          MemorySegment.copy(
              board.payload(source), offset, operand.memory(), source * bytes, bytes);
        }
      } else if (call.root() != rank) {
        MemorySegment.copy(board.payload(call.root()), offset, operand.memory(), 0, bytes);
      }
      offset += Board.padded(bytes);
    }
  }

  /** Every rank reduces the same values in the same order, and so gets the same bits. */
  private void reduceNotes(long offset, MemorySegment result, Reduction reduction) {
    if (ranks == 1) {
      return;
    }
    MemorySegment soFar = board.payload(0).asSlice(offset, result.byteSize());
    for (int source = 1; source < ranks; source++) {
      reduction.combine(soFar, board.payload(source).asSlice(offset, result.byteSize()), result);
      soFar = result;
    }
    reduction.finish(result);
    reduction.unifyNaNs(result);
  }

  private void finishOnRing(Call call) {
    if (call.kind() == Kind.ALL_REDUCE) {
      fusion.allReduce(call.operands(), call.op(), call.bfloat16());
      return;
    }
    for (Operand operand : call.operands()) {
      switch (call.kind()) {
        case BROADCAST -> ring.broadcast(operand.memory(), call.root());
        case ALL_GATHER -> ring.allGather(operand);
        default -> ring.reduceScatter(operand, new Reduction(call.op(), operand.dtype(), ranks));
      }
    }
  }
}
