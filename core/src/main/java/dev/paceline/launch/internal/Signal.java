package dev.paceline.launch.internal;

import dev.paceline.error.FailedPreconditionException;
import dev.paceline.internal.Interrupts;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.util.concurrent.TimeUnit;

/** The signals that a supervisor sends. */
public enum Signal {
  TERM,
  KILL,
  STOP,
  CONT;

  private static final long SHELL_LIMIT_SECONDS = 30;

  /** Takes a handle because {@link Process#destroy} would also close the child's streams. */
  public void sendTo(ProcessHandle process) {
    switch (this) {
      case TERM -> process.destroy();
      case KILL -> process.destroyForcibly();
      case STOP, CONT -> sendThroughShell(process);
    }
  }

  /** Java has no call for these two, and their numbers differ between systems. */
  private void sendThroughShell(ProcessHandle process) {
    String what = "SIG" + this + " to process " + process.pid();
    try {
      Process shell =
          new ProcessBuilder(
                  "/bin/sh", "-c", "kill -s \"$0\" \"$1\"", name(), Long.toString(process.pid()))
              .redirectError(Redirect.DISCARD)
              .start();
      boolean sent = shell.waitFor(SHELL_LIMIT_SECONDS, TimeUnit.SECONDS) && shell.exitValue() == 0;
      if (!sent && process.isAlive()) {
        throw new FailedPreconditionException("cannot send " + what);
      }
    } catch (IOException e) {
      throw new FailedPreconditionException("cannot send " + what + ": " + e.getMessage(), e);
    } catch (InterruptedException e) {
      throw Interrupts.cancelled("interrupted while sending " + what, e);
    }
  }
}
