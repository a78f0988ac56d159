package dev.paceline.ps.internal.coordinator;

import dev.paceline.cluster.Address;
import dev.paceline.cluster.ClusterSpec;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.UnavailableException;
import dev.paceline.internal.Interrupts;
import dev.paceline.ps.internal.protocol.Succession;
import dev.paceline.ps.internal.protocol.Succession.Witness;
import dev.paceline.ps.internal.wire.Reply;
import dev.paceline.ps.internal.wire.Request;
import dev.paceline.ps.internal.wire.ShardMap;
import dev.paceline.transport.internal.Peer;
import java.util.Collection;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.ToLongFunction;
import java.util.stream.IntStream;

/** Gathers the servers for a new epoch: all of them, or with two copies enough of them. */
final class Muster {
  private static final long POLL_MILLIS = 100;

  /** A server may die between its first answer and the claim. */
  private static final int MAX_TRIES = 3;

  /** The servers that obey the epoch, by their place in the job, and what they remember. */
  record Claimed(
      long claimant, long epoch, SortedMap<Integer, Member> members, Succession succession) {}

  private final ClusterSpec cluster;
  private final List<TaskId> tasks;
  private final Settings settings;
  private final Consumer<Peer> greeting;
  private final SortedMap<Integer, Member> members = new TreeMap<>();

  /** The reasons to give up, by server. */
  private final SortedMap<Integer, RuntimeException> failures = new TreeMap<>();

  private boolean isOver;

  private Muster(ClusterSpec cluster, Settings settings, Consumer<Peer> greeting) {
    this.cluster = cluster;
    this.tasks = cluster.tasks(TaskId.PS);
    this.settings = settings;
    this.greeting = greeting;
  }

  static long newClaimant() {
    return ThreadLocalRandom.current().nextLong(1, Long.MAX_VALUE);
  }

  /** Makes this process the servers' only coordinator, under the epoch that is chosen for them. */
  static Claimed claim(
      ClusterSpec cluster,
      Settings settings,
      Consumer<Peer> greeting,
      long claimant,
      ToLongFunction<Collection<Member>> epochFor) {
    for (int tries = 1; ; tries++) {
      SortedMap<Integer, Member> members = new Muster(cluster, settings, greeting).gather();
      try {
        return claim(
            cluster.tasks(TaskId.PS).size(),
            members,
            claimant,
            epochFor.applyAsLong(members.values()));
      } catch (RuntimeException e) {
        members.values().forEach(Member::close);
        if (!(e instanceof UnavailableException) || tries == MAX_TRIES) {
          throw e;
        }
      }
    }
  }

  /** Only the replies count, as the former coordinator may have acted until the claim. */
  private static Claimed claim(
      int count, SortedMap<Integer, Member> members, long claimant, long epoch) {
    Iterator<Reply> replies =
        Member.callAll(members.values(), Request.newBuilder().setEpoch(epoch).setClaim(claimant))
            .iterator();
    Succession succession = succession(count, members, _ -> replies.next().getMap());
    if (!succession.isDecided()) {
      throw new UnavailableException("the shards have moved to a server that does not answer");
    }
    return new Claimed(claimant, epoch, members, succession);
  }

  private static Succession succession(
      int count, SortedMap<Integer, Member> members, Function<Member, ShardMap> recorded) {
    Map<Integer, Witness> witnesses = new HashMap<>();
    members.forEach(
        (index, member) ->
            witnesses.put(index, new Witness(member.info(), recorded.apply(member))));
    return new Succession(count, witnesses);
  }

  private synchronized SortedMap<Integer, Member> gather() {
    List<Thread> callers =
        IntStream.range(0, tasks.size())
            .mapToObj(index -> Thread.startVirtualThread(() -> await(index)))
            .toList();
    // A server that is only slow should not cost its copies.
    long impatientAt = System.nanoTime() + settings.heartbeatTimeout().toNanos();
    try {
      while (members.size() < tasks.size()
          && !(System.nanoTime() - impatientAt > 0 && suffices())) {
        if (!failures.isEmpty()) {
          throw failures.firstEntry().getValue();
        }
        wait(POLL_MILLIS);
      }
      return members;
    } catch (InterruptedException e) {
      members.values().forEach(Member::close);
      throw Interrupts.cancelled("interrupted while waiting for the parameter servers", e);
    } catch (RuntimeException e) {
      members.values().forEach(Member::close);
      throw e;
    } finally {
      isOver = true;
      callers.forEach(Thread::interrupt);
    }
  }

  private boolean suffices() {
    return succession(tasks.size(), members, member -> member.description().getMap()).isDecided();
  }

  private void await(int index) {
    try {
      arrived(index, greet(tasks.get(index)));
    } catch (RuntimeException e) {
      synchronized (this) {
        failures.put(index, e);
        notifyAll();
      }
    }
  }

  private Member greet(TaskId task) {
    Address address = cluster.address(task);
    for (int tries = 1; ; tries++) {
      Peer peer = Peer.await(task, address, settings.credentials(), settings.taskTimeout());
      try {
        return Member.of(peer, address, settings, greeting);
      } catch (UnavailableException e) {
        if (tries == MAX_TRIES) {
          throw e;
        }
      }
    }
  }

  private synchronized void arrived(int index, Member member) {
    if (isOver) {
      member.close();
    } else {
      members.put(index, member);
      notifyAll();
    }
  }
}
