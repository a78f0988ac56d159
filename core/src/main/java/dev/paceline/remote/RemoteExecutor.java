package dev.paceline.remote;

/**
 * A queue of calls that run one after another, whichever devices they are for. Executors do not
 * wait for each other. Use one through {@link Device#on}. Only Paceline implements this interface.
 */
public interface RemoteExecutor extends AutoCloseable {
  /**
   * Waits for the calls submitted so far, and throws the first of their errors that nobody has
   * seen. Calls lost with a dead worker are only logged; their refs still fail.
   */
  void awaitPending();

  /** Cancels the calls that have not ended. */
  void cancelPending();

  /** Refuses further calls, and then does what {@link #awaitPending} does. */
  @Override
  void close();
}
