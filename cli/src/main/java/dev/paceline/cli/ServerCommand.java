package dev.paceline.cli;

import dev.paceline.cluster.Address;
import dev.paceline.cluster.PortRange;
import dev.paceline.cluster.TaskId;
import dev.paceline.cluster.TfConfig;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.launch.internal.ServerMain;
import dev.paceline.server.TaskServer;
import java.util.Optional;
import java.util.concurrent.Callable;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;

@Command(
    name = "server",
    sortOptions = false,
    description = {
      "Serve as one worker or parameter server of a cluster.",
      "Jobs send it their code. TF_CONFIG supplies what the flags leave out."
    })
final class ServerCommand implements Callable<Integer> {
  @Option(names = "--task", paramLabel = "JOB:INDEX", description = "Such as worker:0 or ps:1.")
  @Nullable TaskId task;

  @Option(
      names = "--address",
      paramLabel = "HOST:PORT",
      description = "Where to listen. Port 0 picks a free one.")
  @Nullable Address address;

  @Option(
      names = "--link-ports",
      paramLabel = "FIRST-LAST",
      description = "The ports that links for bulk data may listen on (default: any).")
  PortRange linkPorts = PortRange.ANY;

  @Option(names = "--exit-with-job", description = "Exit with 0 when the first job ends.")
  boolean exitWithJob;

  @Override
  public Integer call() throws InterruptedException {
    TaskId self =
        Optional.ofNullable(task)
            .or(() -> TfConfig.fromEnvironment().task())
            .orElseThrow(() -> missing("--task, such as worker:0"));
    TaskServer server =
        TaskServer.builder(self, address != null ? address : configuredAddress(self))
            .linkPorts(linkPorts)
            .start();
    ServerMain.serve(self, server, exitWithJob);
    return 0;
  }

  private static Address configuredAddress(TaskId self) {
    TfConfig config = TfConfig.fromEnvironment();
    if (config.cluster().isEmpty()) {
      throw missing("--address, such as localhost:2222");
    }
    return config.cluster().address(self);
  }

  private static InvalidArgumentException missing(String flag) {
    return new InvalidArgumentException(
        "a server needs " + flag + ", or a TF_CONFIG that gives it");
  }
}
