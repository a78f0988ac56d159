package dev.paceline.launch.internal;

import dev.paceline.cluster.TaskId;
import dev.paceline.cluster.TfConfig;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.server.TaskServer;
import java.util.List;
import java.util.concurrent.CountDownLatch;

/** A generic task server as a program, placed by TF_CONFIG. */
public final class ServerMain {
  private static final String EXIT_WITH_JOB = "--exit-with-job";

  private ServerMain() {}

  /** This program, on this JVM's class path. */
  public static Program program(boolean exitWithJob) {
    String name = ServerMain.class.getName();
    return exitWithJob ? Program.of(name, EXIT_WITH_JOB) : Program.of(name);
  }

  /** Whether this is the line with which a server says that it takes calls. */
  public static boolean announcesServing(OutputLine line) {
    return !line.isError() && line.text().startsWith(announcement(line.task()));
  }

  public static void main(String[] args) throws InterruptedException {
    TfConfig config = TfConfig.fromEnvironment();
    TaskId task =
        config.task().orElseThrow(() -> new InvalidArgumentException("TF_CONFIG names no task"));
    serve(
        task,
        TaskServer.start(task, config.cluster().address(task)),
        List.of(args).contains(EXIT_WITH_JOB));
    // Functions that the job sent may have left threads running.
    System.exit(0);
  }

  /** Announces a started server, and keeps it until its first job ends or else for good. */
  public static void serve(TaskId task, TaskServer server, boolean exitWithJob)
      throws InterruptedException {
    try (server) {
      System.out.println(announcement(task) + server.address());
      if (exitWithJob) {
        server.awaitJobEnd();
      } else {
        new CountDownLatch(1).await();
      }
    }
  }

  private static String announcement(TaskId task) {
    return task + " is serving on ";
  }
}
