package dev.paceline.remote;

import java.io.Serializable;

/**
 * A function that runs in another process for its effects. It travels like a {@link
 * RemoteSupplier}.
 */
@FunctionalInterface
public interface RemoteRunnable extends Serializable {
  /** Does the work. Whatever it throws reaches the caller as the cause of a failure. */
  void run() throws Exception;
}
