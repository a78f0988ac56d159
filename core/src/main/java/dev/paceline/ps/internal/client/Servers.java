package dev.paceline.ps.internal.client;

import dev.paceline.cluster.Address;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.PacelineException;
import dev.paceline.ps.internal.wire.JobInfo;
import dev.paceline.ps.internal.wire.Reply;
import dev.paceline.ps.internal.wire.Request;
import dev.paceline.ps.internal.wire.Writes;
import dev.paceline.strategy.internal.Update;
import dev.paceline.transport.Credentials;
import dev.paceline.transport.internal.LinkPool;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;

/** A job's parameter servers, as the coordinator or a worker calls them. Thread-safe. */
public final class Servers {
  private final JobInfo job;
  private final List<LinkPool> links;

  public Servers(JobInfo job, Credentials credentials) {
    this.job = job;
    Duration timeout = Duration.ofMillis(job.getStallTimeoutMillis());
    this.links =
        job.getServersList().stream()
            .map(
                each ->
                    new LinkPool(
                        TaskId.parse(each.getTask()),
                        Address.parse(each.getAddress()),
                        credentials,
                        timeout))
            .toList();
  }

  public int count() {
    return links.size();
  }

  /** Starts a group of calls whose waits overlap. */
  public Round round() {
    return new Round();
  }

  public Reply call(int server, Request.Builder request, List<MemorySegment> bulk) {
    try (Round round = round()) {
      return round.send(server, request, bulk).await();
    }
  }

  /** Asks every server, and returns their replies by index. */
  public List<Reply> callAll(Request.Builder request) {
    try (Round round = round()) {
      return round.sendToAll(request).stream().map(Call::await).toList();
    }
  }

  /** Reads the variables into the targets, with one request to each server concerned. */
  public void read(List<RemoteVariable> variables, List<MemorySegment> targets) {
    ReadSet reads = new ReadSet();
    for (int i = 0; i < variables.size(); i++) {
      reads.add(variables.get(i), targets.get(i));
    }
    reads.run(this);
  }

  /** Applies one update at once, unless the attempt has been given up. */
  public void write(long attempt, RemoteVariable variable, Update update) {
    WriteSet writes = new WriteSet();
    writes.add(variable, update);
    write(attempt, writes);
  }

  /** The same for the writes that make up an update. */
  public void write(long attempt, WriteSet writes) {
    try (Round round = round()) {
      writes
          .byServer()
          .forEach(
              (server, share) ->
                  round.send(
                      server,
                      Request.newBuilder()
                          .setAttempt(attempt)
                          .setWrite(Writes.newBuilder().addAllWrites(share.writes())),
                      share.bulk()));
      round.awaitAll();
    }
  }

  /** Bounds every wait. The owner calls it once in each stall time-out. */
  public void breakStalledCalls() {
    links.forEach(LinkPool::breakStalled);
  }

  /** Fails the calls in progress, and all later ones, with this reason. */
  public void close(PacelineException reason) {
    links.forEach(server -> server.close(reason));
  }

  /** Does the same for one server. */
  public void close(int server, PacelineException reason) {
    links.get(server).close(reason);
  }

  /** Calls that are all sent before any reply is awaited. */
  public final class Round implements AutoCloseable {
    private final List<Call> calls = new ArrayList<>();

    private Round() {}

    public Call send(int server, Request.Builder request, List<MemorySegment> bulk) {
      long bytes = 0;
      for (MemorySegment part : bulk) {
        bytes += part.byteSize();
      }
      Call call = new Call(links.get(server));
      calls.add(call);
      call.send(
          request
              .setIncarnation(job.getServers(server).getIncarnation())
              .setEpoch(job.getEpoch())
              .setBulkBytes(bytes)
              .build(),
          bulk);
      return call;
    }

    public List<Call> sendToAll(Request.Builder request) {
      List<Call> sent = new ArrayList<>();
      for (int server = 0; server < count(); server++) {
        sent.add(send(server, request, List.of()));
      }
      return sent;
    }

    public void awaitAll() {
      calls.forEach(Call::await);
    }

    @Override
    public void close() {
      calls.forEach(Call::close);
    }
  }
}
