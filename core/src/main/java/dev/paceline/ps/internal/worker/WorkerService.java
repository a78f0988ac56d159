package dev.paceline.ps.internal.worker;

import dev.paceline.cluster.TaskId;
import dev.paceline.ps.internal.wire.ToCoordinator;
import dev.paceline.ps.internal.wire.ToWorker;
import dev.paceline.ps.internal.wire.WorkerGrpc;
import dev.paceline.remote.internal.CodeHost;
import dev.paceline.transport.Credentials;
import io.grpc.stub.ServerCallStreamObserver;
import io.grpc.stub.StreamObserver;

/** A worker's front. Each coordinator that connects gets a session, with classes of its own. */
public final class WorkerService extends WorkerGrpc.WorkerImplBase {
  /** What all sessions of one worker share. */
  record Host(TaskId task, Credentials credentials, CodeHost code, Runnable onJobEnd) {}

  private final Host host;

  public WorkerService(TaskId task, Credentials credentials, CodeHost code, Runnable onJobEnd) {
    this.host = new Host(task, credentials, code, onJobEnd);
  }

  @Override
  public StreamObserver<ToWorker> serve(StreamObserver<ToCoordinator> replies) {
    return new WorkerSession(host, (ServerCallStreamObserver<ToCoordinator>) replies);
  }
}
