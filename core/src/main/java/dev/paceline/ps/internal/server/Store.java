package dev.paceline.ps.internal.server;

import dev.paceline.error.AbortedException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.UnavailableException;
import dev.paceline.ps.internal.protocol.Ledger.Testimony;
import dev.paceline.ps.internal.server.BufferPool.Buffer;
import dev.paceline.ps.internal.wire.Answers;
import dev.paceline.ps.internal.wire.CheckpointReply;
import dev.paceline.ps.internal.wire.Holdings;
import dev.paceline.ps.internal.wire.Reply;
import dev.paceline.ps.internal.wire.Request;
import dev.paceline.ps.internal.wire.RoundStatus;
import dev.paceline.transport.internal.Incarnation;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** Answers the requests of the current coordinator and its workers, and refuses all others. */
final class Store {
  /** A reply and its bulk bytes, which are valid until it is closed. */
  record Response(Reply reply, List<MemorySegment> bulk, @Nullable Buffer borrowed)
      implements AutoCloseable {
    static final Response EMPTY = of(Reply.newBuilder(), List.of(), null);

    static Response of(Reply.Builder reply, List<MemorySegment> bulk, @Nullable Buffer borrowed) {
      long bytes = 0;
      for (MemorySegment part : bulk) {
        bytes += part.byteSize();
      }
      return new Response(reply.setBulkBytes(bytes).build(), bulk, borrowed);
    }

    @Override
    public void close() {
      if (borrowed != null) {
        borrowed.close();
      }
    }
  }

  private final Incarnation self;
  private final BufferPool buffers;

  /**
   * Workers' requests share this lock, and the coordinator's decisions take it alone. So when the
   * coordinator hears that an attempt is applied or refused, no write of it is still under way.
   */
  private final ReadWriteLock lock = new ReentrantReadWriteLock();

  private final Gate gate = new Gate();

  private volatile long epoch;
  private @Nullable Shard shard;
  private @Nullable ShardCheckpoints checkpoints;

  Store(Incarnation self, BufferPool buffers) {
    this.self = self;
    this.buffers = buffers;
  }

  long epoch() {
    return epoch;
  }

  Response handle(Request request, Buffer bulk) {
    if (request.getIncarnation() != self.id()) {
      throw new UnavailableException(self.task() + " has restarted", self.task(), null);
    }
    if (request.hasCheckpoint()) {
      Reply.Builder reply = Reply.newBuilder().setCheckpoint(beginCheckpointing(request).get());
      return Response.of(reply, List.of(), null);
    }
    Lock held =
        switch (request.getKindCase()) {
          case READ, READ_TABLE, WRITE, STAGE, APPLY, ROUND, CREATE, CREATE_TABLE, ADVANCE ->
              lock.readLock();
          default -> lock.writeLock();
        };
    while (true) {
      held.lock();
      try {
        if (gate.isOpen() || !waitsForCut(request)) {
          return request.hasTakeOver() ? takeOver(request.getEpoch()) : serve(request, bulk);
        }
      } finally {
        held.unlock();
      }
      gate.awaitOpen();
    }
  }

  /** An advance waits too, or a copy could list a step that came after another server's copy. */
  private static boolean waitsForCut(Request request) {
    return switch (request.getKindCase()) {
      case READ, READ_TABLE, QUERY, ROUND, TAKE_OVER -> false;
      default -> true;
    };
  }

  private Supplier<CheckpointReply> beginCheckpointing(Request request) {
    Lock held = request.getCheckpoint().hasHoldMillis() ? lock.writeLock() : lock.readLock();
    held.lock();
    try {
      if (request.getEpoch() != epoch) {
        throw superseded();
      }
      if (checkpoints == null) {
        throw ended();
      }
      return checkpoints.begin(request.getCheckpoint());
    } finally {
      held.unlock();
    }
  }

  private Response takeOver(long newEpoch) {
    // Of two coordinators that picked the same epoch, the later is refused.
    if (newEpoch <= epoch) {
      throw superseded();
    }
    epoch = newEpoch;
    if (checkpoints != null) {
      checkpoints.abandon();
    }
    Holdings holdings = shard == null ? Holdings.getDefaultInstance() : shard.holdings();
    return Response.of(Reply.newBuilder().setHoldings(holdings), List.of(), null);
  }

  private Response serve(Request request, Buffer bulk) {
    if (request.getEpoch() != epoch) {
      throw superseded();
    }
    switch (request.getKindCase()) {
      case READ -> {
        Buffer values =
            shard()
                .parts()
                .read(request.getRead().getPartsList(), new Operands(bulk.bytes()), buffers);
        return Response.of(Reply.newBuilder(), List.of(values.bytes()), values);
      }
      case READ_TABLE -> {
        return shard().tables().read(request.getReadTable(), new Operands(bulk.bytes()), buffers);
      }
      case ROUND -> {
        RoundStatus status = shard().round(request.getAttempt(), request.getRound());
        return Response.of(Reply.newBuilder().setRound(status), List.of(), null);
      }
      case QUERY -> {
        return testify(shard().query(request.getQuery().getAttemptsList()));
      }
      case WRITE ->
          shard().write(request.getAttempt(), request.getWrite().getWritesList(), bulk.bytes());
      case STAGE -> shard().stage(request.getAttempt(), request.getStage(), bulk);
      case APPLY -> shard().apply(request.getAttempt());
      case CREATE -> shard().parts().create(request.getCreate(), bulk.bytes());
      case CREATE_TABLE -> shard().tables().obtain(request.getCreateTable());
      case REMOVE -> {
        shard().parts().remove(request.getRemove());
        shard().tables().remove(request.getRemove());
      }
      case SETTLE -> shard().settle(request.getSettle());
      case ADVANCE -> shard().advance(request.getAdvance());
      case BEGIN -> {
        shard = new Shard(request.getBegin());
        checkpoints = new ShardCheckpoints(self.task(), shard, gate);
      }
      case END -> {
        shard = null;
        checkpoints = null;
        buffers.clear();
      }
      case TAKE_OVER, CHECKPOINT, KIND_NOT_SET ->
          throw new InvalidArgumentException("unknown request");
    }
    return Response.EMPTY;
  }

  private static Response testify(List<Testimony<MemorySegment>> testimonies) {
    Answers.Builder answers = Answers.newBuilder();
    List<MemorySegment> results = new ArrayList<>();
    for (Testimony<MemorySegment> testimony : testimonies) {
      MemorySegment result = testimony.result() == null ? MemorySegment.NULL : testimony.result();
      answers.addAnswers(testimony.answer().toBuilder().setResultBytes(result.byteSize()));
      results.add(result);
    }
    return Response.of(Reply.newBuilder().setAnswers(answers), results, null);
  }

  private Shard shard() {
    if (shard == null) {
      throw ended();
    }
    return shard;
  }

  private AbortedException ended() {
    return new AbortedException("the job has ended", self.task(), null);
  }

  private AbortedException superseded() {
    return new AbortedException(
        "another coordinator has taken over " + self.task(), self.task(), null);
  }
}
