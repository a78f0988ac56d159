package dev.paceline.cli;

import java.util.concurrent.locks.LockSupport;

/** A scope whose clean-up also runs if Ctrl-C or SIGTERM ends the command inside it. */
final class Interruption implements AutoCloseable {
  private final Thread hook;

  private Interruption(Thread hook) {
    this.hook = hook;
  }

  /** Until the scope is closed, the JVM runs this before it exits. */
  static Interruption runs(Runnable cleanUp) {
    Thread hook = new Thread(cleanUp, "paceline-interruption");
    Runtime.getRuntime().addShutdownHook(hook);
    return new Interruption(hook);
  }

  @Override
  public void close() {
    try {
      Runtime.getRuntime().removeShutdownHook(hook);
    } catch (IllegalStateException exiting) {
      // The JVM ends once its hooks have. Going on would report the clean-up as a failure.
      while (true) {
        LockSupport.park();
      }
    }
  }
}
