package dev.paceline.ps.internal.coordinator;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import dev.paceline.cluster.Address;
import dev.paceline.cluster.ClusterSpec;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.AbortedException;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.PacelineException;
import dev.paceline.error.UnavailableException;
import dev.paceline.ps.internal.client.Servers;
import dev.paceline.ps.internal.client.Wire;
import dev.paceline.ps.internal.protocol.Attempt;
import dev.paceline.ps.internal.protocol.StepSet;
import dev.paceline.ps.internal.wire.Advance;
import dev.paceline.ps.internal.wire.DescribeRequest;
import dev.paceline.ps.internal.wire.Description;
import dev.paceline.ps.internal.wire.Holdings;
import dev.paceline.ps.internal.wire.JobInfo;
import dev.paceline.ps.internal.wire.ParameterServerGrpc;
import dev.paceline.ps.internal.wire.Placement;
import dev.paceline.ps.internal.wire.Reply;
import dev.paceline.ps.internal.wire.Request;
import dev.paceline.ps.internal.wire.ServerInfo;
import dev.paceline.transport.internal.Failures;
import dev.paceline.transport.internal.Peer;
import io.grpc.StatusRuntimeException;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ThreadLocalRandom;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * A coordinator's hold on the parameter servers. A job's state lives on them until its coordinator
 * ends it, so the successor of one that died finds the variables and goes on.
 */
public final class Job {
  private static final Logger LOG = LoggerFactory.getLogger(Job.class);

  private final List<Peer> peers;
  private final Servers servers;
  private final CompletableFuture<UnavailableException> serverLoss = new CompletableFuture<>();
  private final StepSet applied = new StepSet();
  private final JobInfo info;
  private final Catalog catalog;

  private final boolean isResumed;

  /** The highest epoch that this coordinator has tried to set, through whichever of its holds. */
  private long claimedEpoch;

  private Job(List<Peer> peers, JobInfo described, Settings settings, @Nullable Job former) {
    this.claimedEpoch = described.getEpoch();
    this.peers = peers;
    this.servers = new Servers(described, settings.credentials());
    for (int i = 0; i < peers.size(); i++) {
      int server = i;
      peers.get(i).watch(settings.heartbeatTimeout(), loss -> lost(server, loss));
    }
    try {
      List<Holdings> holdings =
          servers.callAll(Request.newBuilder().setTakeOver(Wire.NOTHING)).stream()
              .map(Reply::getHoldings)
              .toList();
      this.isResumed = isWhole(holdings);
      if (former == null) {
        warnOfLeftovers(holdings);
      }
      long newId = former == null ? ThreadLocalRandom.current().nextLong() : former.info.getId();
      long id = isResumed ? resume(holdings, described.getEpoch()) : begin(newId);
      this.info = described.toBuilder().setId(id).build();
      this.catalog =
          former == null
              ? new Catalog(id, servers, isResumed ? holdings : List.of())
              : former.catalog;
    } catch (RuntimeException e) {
      disconnect();
      throw e;
    }
  }

  /** Waits for every server, and makes this process their only coordinator. */
  public static Job takeOver(ClusterSpec cluster, Settings settings, Consumer<Peer> firstMeeting) {
    return takeOver(cluster, settings, firstMeeting, null);
  }

  /**
   * Waits for every server, and holds them under a new epoch. The new hold has this one's id and
   * catalog, so the handles of variables stay good. If a server has lost its state, all are
   * emptied.
   */
  Job retake(ClusterSpec cluster, Settings settings) {
    return takeOver(cluster, settings, _ -> {}, this);
  }

  private static Job takeOver(
      ClusterSpec cluster, Settings settings, Consumer<Peer> firstMeeting, @Nullable Job former) {
    JobInfo.Builder info =
        JobInfo.newBuilder()
            .setCancelTimeoutMillis(settings.cancelTimeout().toMillis())
            .setStallTimeoutMillis(settings.stallTimeout().toMillis());
    List<Peer> peers = new ArrayList<>();
    try {
      for (TaskId task : cluster.tasks(TaskId.PS)) {
        Address address = cluster.address(task);
        peers.add(Peer.await(task, address, settings.credentials(), settings.taskTimeout()));
        firstMeeting.accept(peers.getLast());
        Description description = describe(peers.getLast(), settings);
        if (former != null && description.getEpoch() > former.claimedEpoch) {
          throw new AbortedException("another coordinator has taken over " + task, task, null);
        }
        info.setEpoch(Math.max(info.getEpoch(), description.getEpoch() + 1));
        info.addServers(
            ServerInfo.newBuilder()
                .setTask(task.toString())
                .setIncarnation(peers.getLast().incarnation().id())
                .setAddress(new Address(address.host(), description.getLinkPort()).toString()));
      }
      if (former != null) {
        info.setEpoch(++former.claimedEpoch);
      }
      return new Job(peers, info.build(), settings, former);
    } catch (RuntimeException e) {
      peers.forEach(Peer::close);
      throw e;
    }
  }

  public Catalog catalog() {
    return catalog;
  }

  List<Peer> peers() {
    return peers;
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

  void onServerLoss(Consumer<UnavailableException> action) {
    var _ = serverLoss.thenAccept(action);
  }

  boolean hasLostServer() {
    return serverLoss.isDone();
  }

  /** Frees the servers that still live. Returns false if they have a newer coordinator by now. */
  boolean end() {
    boolean ours = true;
    for (int server = 0; server < servers.count(); server++) {
      try {
        servers.call(server, Request.newBuilder().setEnd(Wire.NOTHING), List.of());
      } catch (AbortedException _) {
        ours = false;
      } catch (PacelineException e) {
        LOG.debug("Could not end the job on a server", e);
      }
    }
    disconnect();
    return ours;
  }

  /** Lets go of the servers without ending the job. Calls through this hold fail from now on. */
  void disconnect(PacelineException reason) {
    peers.forEach(Peer::close);
    servers.close(reason);
  }

  private void disconnect() {
    disconnect(new FailedPreconditionException("the strategy is closed"));
  }

  private void lost(int server, UnavailableException loss) {
    UnavailableException error =
        new UnavailableException(
            loss.getMessage() + ", and the variables that it held are lost",
            loss.task().orElse(null),
            loss.getCause());
    serverLoss.complete(error);
    servers.close(server, error);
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

  /** Whether these are all the servers of one job, with none of them replaced by an empty one. */
  private static boolean isWhole(List<Holdings> holdings) {
    Placement first = holdings.getFirst().getPlacement();
    return first.getServerCount() == holdings.size()
        && holdings.stream().allMatch(each -> each.getPlacement().equals(first));
  }

  private static void warnOfLeftovers(List<Holdings> holdings) {
    if (isWhole(holdings)) {
      LOG.warn("Resuming a job whose coordinator did not close: its variables and steps are kept");
    } else if (holdings.stream().anyMatch(each -> each.getVariablesCount() > 0)) {
      LOG.warn("The servers hold only part of an earlier job, which cannot go on. Starting afresh");
    }
  }

  private long begin(long id) {
    servers.callAll(
        Request.newBuilder()
            .setBegin(Placement.newBuilder().setJob(id).setServerCount(servers.count())));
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
