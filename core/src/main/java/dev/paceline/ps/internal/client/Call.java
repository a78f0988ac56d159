package dev.paceline.ps.internal.client;

import dev.paceline.ps.internal.wire.Reply;
import dev.paceline.ps.internal.wire.Request;
import dev.paceline.transport.internal.Failures;
import dev.paceline.transport.internal.Link;
import dev.paceline.transport.internal.LinkPool;
import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.util.List;

/** One request to one server. Sending and awaiting are apart, so calls to many servers overlap. */
public final class Call implements AutoCloseable {
  private static final long NO_REPLY_YET = -1;

  private final LinkPool server;
  private final Link link;
  private long unreadBytes = NO_REPLY_YET;

  Call(LinkPool server) {
    this.server = server;
    this.link = server.borrow();
  }

  void send(Request request, List<MemorySegment> bulk) {
    try {
      link.send(request, bulk);
    } catch (IOException e) {
      throw server.broken(e);
    }
  }

  /** Waits for the reply, and throws it if it is a refusal. */
  public Reply await() {
    Reply reply;
    try {
      reply = link.receive(Reply.parser());
    } catch (IOException e) {
      throw server.broken(e);
    }
    unreadBytes = reply.getBulkBytes();
    if (reply.hasFailure()) {
      throw Failures.decode(reply.getFailure());
    }
    return reply;
  }

  /** Fills the target with the next of the reply's bulk bytes. */
  public void receiveInto(MemorySegment target) {
    try {
      link.receiveInto(target);
    } catch (IOException e) {
      throw server.broken(e);
    }
    unreadBytes -= target.byteSize();
  }

  @Override
  public void close() {
    server.giveBack(link, unreadBytes == 0);
  }
}
