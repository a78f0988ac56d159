package dev.paceline.ps.internal.worker;

import dev.paceline.error.UnavailableException;
import dev.paceline.ps.internal.wire.Fetch;
import dev.paceline.ps.internal.wire.Range;
import dev.paceline.ps.internal.wire.ToCoordinator;
import dev.paceline.remote.internal.Payload;
import dev.paceline.transport.internal.Failures;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;

/**
 * Pulls code, large functions and resources from the coordinator, a range at a time.
 *
 * <p>A fetch ignores interrupts, and only the session's end stops it. The JVM remembers a class
 * that failed to load, so a cancellation in mid-fetch would break every later closure.
 */
final class Fetcher {
  private static final Range GONE =
      Range.newBuilder()
          .setFailure(Failures.encode(new UnavailableException("the coordinator has left")))
          .build();

  private final Uplink uplink;
  private final Map<Long, CompletableFuture<Range>> awaited = new HashMap<>();
  private long nextId;
  private boolean closed;

  Fetcher(Uplink uplink) {
    this.uplink = uplink;
  }

  Payload fetch(Fetch.Builder subject) {
    Range range = ask(subject.setOffset(0));
    Payload.Assembler whole = Payload.assemble(range.getTotalBytes());
    whole.append(range.getBytes());
    while (!whole.isComplete()) {
      range = ask(subject.setOffset(subject.getOffset() + range.getBytes().size()));
      whole.append(range.getBytes());
    }
    return whole.finish();
  }

  synchronized void received(Range range) {
    CompletableFuture<Range> answer = awaited.remove(range.getId());
    if (answer != null) {
      answer.complete(range);
    }
  }

  synchronized void close() {
    closed = true;
    awaited.values().forEach(answer -> answer.complete(GONE));
    awaited.clear();
  }

  private Range ask(Fetch.Builder fetch) {
    CompletableFuture<Range> answer = new CompletableFuture<>();
    synchronized (this) {
      if (closed) {
        answer.complete(GONE);
      } else {
        fetch.setId(nextId++);
        awaited.put(fetch.getId(), answer);
      }
    }
    uplink.send(ToCoordinator.newBuilder().setFetch(fetch).build());
    Range range = answer.join();
    if (range.hasFailure()) {
      throw Failures.decode(range.getFailure());
    }
    return range;
  }
}
