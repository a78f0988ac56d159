package dev.paceline.collective.internal;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Puts into words how two ranks' calls differ. All ranks have seen the same fingerprints, so all
 * come here together and can use the board to tell each other more.
 */
final class Disagreement {
  private final Board board;
  private final List<Member> members;

  Disagreement(Board board, List<Member> members) {
    this.board = board;
    this.members = members;
  }

  /** Compares rank 0 with {@code other}. The result is the same on all ranks. */
  String explain(Call call, @Nullable String flaw, int other) {
    share(flaw == null ? call.toString() : call + " (" + flaw + ")");
    String subject = "called";
    if (heard(0).equals(heard(other))) {
      // A long batch is described only in part.
      subject = "passed at index " + shareUntilDifferent(call, other) + " of a batch";
    }
    return "the ranks disagree: %s %s %s, but %s %s %s"
        .formatted(
            members.getFirst().task(),
            subject,
            heard(0),
            members.get(other).task(),
            subject,
            heard(other));
  }

  /** Leaves the first operands that differ on the board, and returns their index. */
  private int shareUntilDifferent(Call call, int other) {
    List<Operand> operands = call.operands();
    int index = 0;
    while (true) {
      share(index < operands.size() ? Call.describe(operands.get(index)) : "");
      if (heard(0).isEmpty() || !heard(0).equals(heard(other))) {
        return index;
      }
      index++;
    }
  }

  private void share(String text) {
    byte[] bytes = text.getBytes(UTF_8);
    int length = (int) Math.min(bytes.length, board.capacity());
    MemorySegment.copy(bytes, 0, board.draft(0, length), JAVA_BYTE, 0, length);
    board.exchange();
  }

  private String heard(int rank) {
    return new String(board.payload(rank).toArray(JAVA_BYTE), UTF_8);
  }
}
