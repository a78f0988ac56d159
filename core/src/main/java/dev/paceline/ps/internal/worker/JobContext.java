package dev.paceline.ps.internal.worker;

import dev.paceline.cluster.TaskId;
import dev.paceline.ps.internal.client.RemoteVariable;
import dev.paceline.ps.internal.client.Servers;
import dev.paceline.ps.internal.client.VariableAccess;
import dev.paceline.ps.internal.wire.Fetch;
import dev.paceline.ps.internal.wire.JobInfo;
import dev.paceline.remote.internal.Codec;
import dev.paceline.remote.internal.Payload;
import java.time.Duration;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** What the closures of one session share: the servers, and the coordinator's classes and data. */
final class JobContext {
  private final WorkerService.Host host;
  private final JobInfo job;
  private final Servers servers;
  private final Fetcher fetcher;
  private @Nullable ClassLoader classes;

  JobContext(WorkerService.Host host, JobInfo job, Servers servers, Fetcher fetcher) {
    this.host = host;
    this.job = job;
    this.servers = servers;
    this.fetcher = fetcher;
  }

  TaskId task() {
    return host.task();
  }

  Servers servers() {
    return servers;
  }

  Duration cancelTimeout() {
    return Duration.ofMillis(job.getCancelTimeoutMillis());
  }

  Payload fetch(Fetch.Builder subject) {
    return fetcher.fetch(subject);
  }

  /** Opened by the first closure, which then gets the error if the code cannot run here. */
  synchronized ClassLoader classes() {
    if (classes == null) {
      classes = host.code().open(request -> fetch(Fetch.newBuilder().setCode(request)));
    }
    return classes;
  }

  @Nullable Object decode(Payload payload, Supplier<? extends VariableAccess> access) {
    return Codec.decode(payload, classes(), each -> RemoteVariable.bind(each, job.getId(), access));
  }
}
