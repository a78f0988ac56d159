package dev.paceline.server;

import dev.paceline.cluster.Address;
import dev.paceline.cluster.PortRange;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.CancelledException;
import dev.paceline.ps.internal.server.ParameterService;
import dev.paceline.ps.internal.worker.WorkerService;
import dev.paceline.remote.internal.CodeHost;
import dev.paceline.transport.Credentials;
import dev.paceline.transport.internal.Endpoint;
import dev.paceline.transport.internal.Home;
import dev.paceline.transport.internal.Incarnation;
import java.util.List;
import java.util.concurrent.Semaphore;

/**
 * One task of a cluster. A task of the job {@code ps} holds variables; any other runs closures. It
 * needs none of the user's classes, which are sent to it, and serves one job after another.
 */
public final class TaskServer implements AutoCloseable {
  private final Endpoint endpoint;
  private final Runnable closeService;
  private final Semaphore jobsEnded;

  private TaskServer(Endpoint endpoint, Runnable closeService, Semaphore jobsEnded) {
    this.endpoint = endpoint;
    this.closeService = closeService;
    this.jobsEnded = jobsEnded;
  }

  /** Starts with the default options, and returns once it is serving. Port 0 picks a free port. */
  public static TaskServer start(TaskId task, Address address) {
    return builder(task, address).start();
  }

  public static Builder builder(TaskId task, Address address) {
    return new Builder(task, address);
  }

  /** Where it listens. */
  public Address address() {
    return endpoint.address();
  }

  /** Waits until a coordinator closes its job here. Each call stands for one more job. */
  public void awaitJobEnd() {
    try {
      jobsEnded.acquire();
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new CancelledException("interrupted while serving", e);
    }
  }

  /** Stops at once. To the other tasks this is a death. */
  @Override
  public void close() {
    endpoint.close();
    closeService.run();
  }

  /** The options of a server. */
  public static final class Builder {
    private final TaskId task;
    private final Address address;
    private Credentials credentials = Credentials.fromEnvironment();
    private PortRange linkPorts = PortRange.ANY;

    private Builder(TaskId task, Address address) {
      this.task = task;
      this.address = address;
    }

    /** The default is {@link Credentials#fromEnvironment()}. */
    public Builder credentials(Credentials credentials) {
      this.credentials = credentials;
      return this;
    }

    /** Where a parameter server opens its second port, for tensors. Any free one by default. */
    public Builder linkPorts(PortRange ports) {
      this.linkPorts = ports;
      return this;
    }

    public TaskServer start() {
      Incarnation self = Incarnation.start(task);
      Semaphore jobsEnded = new Semaphore(0);
      if (!task.job().equals(TaskId.PS)) {
        CodeHost code = new CodeHost(Home.folder().resolve("jars"));
        WorkerService worker = new WorkerService(task, credentials, code, jobsEnded::release);
        return new TaskServer(
            Endpoint.start(self, address, credentials, List.of(worker)), () -> {}, jobsEnded);
      }
      ParameterService parameters =
          new ParameterService(self, address.host(), linkPorts, credentials, jobsEnded::release);
      try {
        return new TaskServer(
            Endpoint.start(self, address, credentials, List.of(parameters)),
            parameters::close,
            jobsEnded);
      } catch (RuntimeException e) {
        parameters.close();
        throw e;
      }
    }
  }
}
