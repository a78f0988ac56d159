package dev.paceline.remote;

import java.io.Serializable;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;

/** A latch that a shipped function can share with its test, as both are in this JVM. */
record Gate(long id) implements Serializable, AutoCloseable {
  private static final Map<Long, CountDownLatch> LATCHES = new ConcurrentHashMap<>();

  Gate() {
    this(ThreadLocalRandom.current().nextLong());
  }

  boolean open() {
    latch().countDown();
    return true;
  }

  boolean isOpen() {
    return latch().getCount() == 0;
  }

  boolean await() throws InterruptedException {
    if (!latch().await(60, TimeUnit.SECONDS)) {
      throw new AssertionError("the gate never opened");
    }
    return true;
  }

  /** Opens, and then waits until it is interrupted, which opens the other gate. */
  boolean openAndHang(Gate interrupted) {
    open();
    try {
      return new Gate().await();
    } catch (InterruptedException _) {
      return interrupted.open();
    }
  }

  /** As a remote value, it opens when it is freed. */
  @Override
  public void close() {
    open();
  }

  private CountDownLatch latch() {
    return LATCHES.computeIfAbsent(id, _ -> new CountDownLatch(1));
  }
}
