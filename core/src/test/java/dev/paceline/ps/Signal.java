package dev.paceline.ps;

import static org.awaitility.Awaitility.await;

import java.io.IOException;
import java.io.Serializable;
import java.io.UncheckedIOException;
import java.nio.file.FileAlreadyExistsException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;

/**
 * A flag that a test and its closures share, in any process and whatever happens to the cluster.
 */
record Signal(String file) implements Serializable {
  static final Duration PATIENCE = Duration.ofMinutes(2);

  static Signal in(Path folder, String name) {
    return new Signal(folder.resolve(name).toString());
  }

  /** Returns whether this call was the first to raise it. */
  boolean raise() {
    try {
      Files.createFile(Path.of(file));
      return true;
    } catch (FileAlreadyExistsException _) {
      return false;
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  boolean isRaised() {
    return Files.exists(Path.of(file));
  }

  /** For a closure. It reacts to an interrupt as blocking code does. */
  void block() throws InterruptedException {
    while (!isRaised()) {
      Thread.sleep(5);
    }
  }

  /** For a closure that behaves as a long computation does, and ignores interrupts. */
  void blockStubbornly() {
    while (!isRaised()) {
      try {
        block();
      } catch (InterruptedException _) {
        // That is the point.
      }
    }
  }

  /** For a test. */
  void expect() {
    await().pollInterval(Duration.ofMillis(10)).atMost(PATIENCE).until(this::isRaised);
  }
}
