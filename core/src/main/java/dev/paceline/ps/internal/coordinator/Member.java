package dev.paceline.ps.internal.coordinator;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import dev.paceline.cluster.Address;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.CancelledException;
import dev.paceline.error.UnavailableException;
import dev.paceline.ps.internal.client.Wire;
import dev.paceline.ps.internal.wire.DescribeRequest;
import dev.paceline.ps.internal.wire.Description;
import dev.paceline.ps.internal.wire.ParameterServerGrpc;
import dev.paceline.ps.internal.wire.Reply;
import dev.paceline.ps.internal.wire.Request;
import dev.paceline.ps.internal.wire.ServerInfo;
import dev.paceline.transport.internal.Failures;
import dev.paceline.transport.internal.Link;
import dev.paceline.transport.internal.LinkPool;
import dev.paceline.transport.internal.Peer;
import io.grpc.StatusRuntimeException;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.function.Consumer;

/** A coordinator's connection to one incarnation of a server, whichever shards that holds. */
final class Member implements AutoCloseable {
  private final Peer peer;
  private final Description description;
  private final ServerInfo info;
  private final LinkPool links;
  private final StallWatch stalls;
  private final CompletableFuture<UnavailableException> loss = new CompletableFuture<>();

  private Member(Peer peer, Address address, Settings settings) {
    this.peer = peer;
    this.description = describe(peer, settings);
    this.info =
        ServerInfo.newBuilder()
            .setTask(task().toString())
            .setIncarnation(peer.incarnation().id())
            .setAddress(new Address(address.host(), description.getLinkPort()).toString())
            .build();
    this.links = Wire.links(info, settings.credentials(), settings.stallTimeout());
    this.stalls = new StallWatch(settings.stallTimeout(), links::breakStalled);
    peer.watch(settings.heartbeatTimeout(), this::lose);
  }

  /** Greets the server and starts to watch it. If that fails, the peer is closed. */
  static Member of(Peer peer, Address address, Settings settings, Consumer<Peer> greeting) {
    try {
      greeting.accept(peer);
      return new Member(peer, address, settings);
    } catch (RuntimeException e) {
      peer.close();
      throw e;
    }
  }

  /** Asks all at once, and returns their replies in order. */
  static List<Reply> callAll(Collection<Member> members, Request.Builder request) {
    List<Exchange> exchanges = new ArrayList<>();
    try {
      for (Member member : members) {
        exchanges.add(member.new Exchange());
        exchanges.getLast().send(request);
      }
      return exchanges.stream().map(Exchange::await).toList();
    } finally {
      exchanges.forEach(Exchange::close);
    }
  }

  Peer peer() {
    return peer;
  }

  TaskId task() {
    return peer.incarnation().task();
  }

  ServerInfo info() {
    return info;
  }

  /** As it was when this connection was made. */
  Description description() {
    return description;
  }

  void onLoss(Consumer<UnavailableException> action) {
    var _ = loss.thenAccept(action);
  }

  /** Gives the server up, though it may be alive. */
  void lose(UnavailableException why) {
    loss.complete(why);
    stalls.close();
    links.close(why);
    peer.close();
  }

  @Override
  public void close() {
    peer.close();
    stalls.close();
    links.close(new CancelledException("the coordinator has let go of " + task()));
  }

  private static Description describe(Peer server, Settings settings) {
    try {
      return ParameterServerGrpc.newBlockingStub(server.channel())
          .withDeadlineAfter(settings.stallTimeout().toNanos(), NANOSECONDS)
          .describe(DescribeRequest.getDefaultInstance());
    } catch (StatusRuntimeException e) {
      throw Failures.fromStatus(e, server.incarnation().task());
    }
  }

  private final class Exchange {
    private final Link link = links.borrow();
    private boolean answered;

    void send(Request.Builder request) {
      try {
        link.send(request.setIncarnation(info.getIncarnation()).build(), List.of());
      } catch (IOException e) {
        throw links.broken(e);
      }
    }

    Reply await() {
      try {
        Reply reply = link.receive(Reply.parser());
        answered = true;
        if (reply.hasMoved()) {
          throw new UnavailableException(task() + " has restarted", task(), null);
        }
        if (reply.hasFailure()) {
          throw Failures.decode(reply.getFailure());
        }
        return reply;
      } catch (IOException e) {
        throw links.broken(e);
      }
    }

    void close() {
      links.giveBack(link, answered);
    }
  }
}
