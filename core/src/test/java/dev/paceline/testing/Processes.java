package dev.paceline.testing;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;

/** What the operating system says of a process. */
public final class Processes {
  private Processes() {}

  /** Whether it has ended. In a container an orphan may stay a zombie, which Java calls alive. */
  public static boolean isGone(long pid) {
    String state = state(pid);
    return state.isEmpty() || state.startsWith("Z");
  }

  /** Whether SIGSTOP holds it. */
  public static boolean isStopped(long pid) {
    return state(pid).startsWith("T");
  }

  private static String state(long pid) {
    try {
      Process ps = new ProcessBuilder("ps", "-o", "stat=", "-p", Long.toString(pid)).start();
      return new String(ps.getInputStream().readAllBytes(), StandardCharsets.UTF_8).strip();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }
}
