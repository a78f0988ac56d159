package dev.paceline.ps.internal.coordinator;

import dev.paceline.cluster.ClusterSpec;
import dev.paceline.error.AbortedException;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.PacelineException;
import dev.paceline.ps.internal.client.Servers;
import dev.paceline.ps.internal.client.Wire;
import dev.paceline.ps.internal.protocol.Attempt;
import dev.paceline.ps.internal.protocol.StepSet;
import dev.paceline.ps.internal.protocol.Succession;
import dev.paceline.ps.internal.wire.Advance;
import dev.paceline.ps.internal.wire.Description;
import dev.paceline.ps.internal.wire.Holdings;
import dev.paceline.ps.internal.wire.JobInfo;
import dev.paceline.ps.internal.wire.Placement;
import dev.paceline.ps.internal.wire.Reply;
import dev.paceline.ps.internal.wire.Request;
import dev.paceline.transport.internal.Peer;
import java.util.Collection;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;
import java.util.function.ToLongFunction;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A coordinator's hold on the parameter servers. A job's state lives on them until its coordinator
 * ends it, so the successor of one that died finds the variables and goes on.
 */
public final class Job {
  private static final Logger LOG = LoggerFactory.getLogger(Job.class);

  private final Steward steward;
  private final Servers servers;
  private final StepSet applied = new StepSet();
  private final JobInfo info;
  private final Catalog catalog;

  private final StallWatch stalls;
  private final long claimant;
  private final boolean isResumed;

  /** The highest epoch that this coordinator has tried to set, through whichever of its holds. */
  private long claimedEpoch;

  private Job(Steward steward, Muster.Claimed claimed, Settings settings, @Nullable Job former) {
    this.claimedEpoch = claimed.epoch();
    this.claimant = claimed.claimant();
    this.steward = steward;
    JobInfo described =
        JobInfo.newBuilder()
            .setEpoch(claimed.epoch())
            .setMap(steward.map())
            .setCancelTimeoutMillis(settings.cancelTimeout().toMillis())
            .setStallTimeoutMillis(settings.stallTimeout().toMillis())
            .build();
    Servers own = new Servers(described, settings.credentials());
    this.servers = own;
    this.stalls = new StallWatch(settings.stallTimeout(), own::breakStalledCalls);
    steward.follow(
        map -> {
          steward.lostShards().forEach(own::close);
          own.follow(map);
        });
    try {
      List<Holdings> holdings =
          servers.callAll(Request.newBuilder().setTakeOver(Wire.NOTHING)).stream()
              .map(Reply::getHoldings)
              .toList();
      this.isResumed = isWhole(holdings);
      if (former == null) {
        warnOfLeftovers(claimed.succession());
      }
      long newId = former == null ? ThreadLocalRandom.current().nextLong() : former.info.getId();
      long id = isResumed ? resume(holdings, claimed.epoch()) : begin(newId);
      this.info = described.toBuilder().setId(id).build();
      this.catalog =
          former == null
              ? new Catalog(id, servers, isResumed ? holdings : List.of())
              : former.catalog;
    } catch (RuntimeException e) {
      stalls.close();
      servers.close(closedError());
      throw e;
    }
  }

  /** Waits for the servers, and makes this process their only coordinator. */
  public static Job takeOver(
      ClusterSpec cluster, Settings settings, Consumer<Peer> firstMeeting, Runnable beforeClaim) {
    ToLongFunction<Collection<Member>> epoch =
        members -> {
          // After the servers have told their epochs, so a later successor's is at least as high.
          beforeClaim.run();
          return beat(members);
        };
    return hold(
        cluster,
        settings,
        Muster.claim(cluster, settings, firstMeeting, Muster.newClaimant(), epoch),
        null);
  }

  /**
   * Waits for the servers, and holds them under a new epoch. The new hold has this one's id and
   * catalog, so the handles of variables stay good. If a shard is lost, all are emptied.
   */
  Job retake(ClusterSpec cluster, Settings settings) {
    return hold(
        cluster,
        settings,
        Muster.claim(cluster, settings, _ -> {}, claimant, this::nextEpoch),
        this);
  }

  private static long beat(Collection<Member> members) {
    return members.stream().mapToLong(each -> each.description().getEpoch()).max().orElse(0) + 1;
  }

  private long nextEpoch(Collection<Member> members) {
    for (Member member : members) {
      if (isTakenByRival(member.description())) {
        throw new AbortedException(
            "another coordinator has taken over " + member.task(), member.task(), null);
      }
    }
    return ++claimedEpoch;
  }

  /** A rival may also have picked the very epoch that a failed claim of this coordinator named. */
  private boolean isTakenByRival(Description server) {
    boolean namesRival = server.getClaimant() != 0 && server.getClaimant() != claimant;
    return server.getEpoch() > (namesRival ? info.getEpoch() : claimedEpoch);
  }

  private static Job hold(
      ClusterSpec cluster, Settings settings, Muster.Claimed claimed, @Nullable Job former) {
    Steward steward = new Steward(cluster, settings, claimed);
    try {
      steward.start();
      return new Job(steward, claimed, settings, former);
    } catch (RuntimeException e) {
      letGo(steward);
      throw e;
    }
  }

  public Catalog catalog() {
    return catalog;
  }

  Steward steward() {
    return steward;
  }

  /** Whether the servers kept their state when this hold began. */
  boolean isResumed() {
    return isResumed;
  }

  JobInfo info() {
    return info;
  }

  Servers servers() {
    return servers;
  }

  /** The named steps that earlier coordinators committed. The scheduler adds to it. */
  StepSet applied() {
    return applied;
  }

  /** For when a shard is lost, or the servers are found to have a newer coordinator. */
  void onServerLoss(Consumer<PacelineException> action) {
    var _ = steward.end().thenAccept(action);
  }

  boolean hasLostServer() {
    return steward.end().isDone();
  }

  /** Frees the servers that still live. Returns false if they have a newer coordinator by now. */
  boolean end() {
    steward.stop();
    boolean ours = true;
    for (Member member : steward.members()) {
      try {
        Member.callAll(
            List.of(member), Request.newBuilder().setEpoch(info.getEpoch()).setEnd(Wire.NOTHING));
      } catch (AbortedException _) {
        ours = false;
      } catch (PacelineException e) {
        LOG.debug("Could not end the job on a server", e);
      }
    }
    disconnect(closedError());
    return ours;
  }

  /** Lets go of the servers without ending the job. Calls through this hold fail from now on. */
  void disconnect(PacelineException reason) {
    letGo(steward);
    stalls.close();
    servers.close(reason);
  }

  private static void letGo(Steward steward) {
    steward.stop();
    steward.members().forEach(Member::close);
  }

  private static PacelineException closedError() {
    return new FailedPreconditionException("the strategy is closed");
  }

  /** Whether these are all the servers of one job, with none of them replaced by an empty one. */
  private static boolean isWhole(List<Holdings> holdings) {
    Placement first = holdings.getFirst().getPlacement();
    return first.getServerCount() == holdings.size()
        && holdings.stream().allMatch(each -> each.getPlacement().equals(first));
  }

  private void warnOfLeftovers(Succession found) {
    if (isResumed) {
      LOG.warn("Resuming a job whose coordinator did not close: its variables and steps are kept");
      if (!found.isCertain()) {
        LOG.warn(
            "A server has restarted meanwhile. If it ran alone before that, those steps are lost");
      }
    } else if (found.foundJob()) {
      LOG.warn("The servers hold only part of an earlier job, which cannot go on. Starting afresh");
    }
  }

  private long begin(long id) {
    servers.callAll(
        Request.newBuilder()
            .setBegin(Placement.newBuilder().setJob(id).setServerCount(servers.count())));
    steward.awaitCopies();
    return id;
  }

  private long resume(List<Holdings> holdings, long epoch) {
    holdings.forEach(each -> applied.addAll(each.getAppliedList()));
    List<Long> staged =
        holdings.stream().flatMap(each -> each.getStagedList().stream()).distinct().toList();
    Resolution.resolve(servers, staged).values().stream()
        .map(Resolution.Evidence::answer)
        .filter(answer -> answer.hasStep())
        .forEach(answer -> applied.add(answer.getStep()));
    servers.callAll(
        Request.newBuilder()
            .setAdvance(
                Advance.newBuilder()
                    .setMark(Attempt.firstOf(epoch))
                    .addAllApplied(applied.ranges())));
    return holdings.getFirst().getPlacement().getJob();
  }
}
