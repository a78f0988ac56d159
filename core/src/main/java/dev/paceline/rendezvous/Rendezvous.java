package dev.paceline.rendezvous;

import dev.paceline.cluster.ClusterResolver;
import dev.paceline.rendezvous.internal.Discovery;
import dev.paceline.transport.Credentials;
import java.time.Duration;

/**
 * A small linearizable key-value store through which the tasks of one job find each other and
 * agree. It offers only what etcd offers too: leases, compare-and-set and watches.
 *
 * <p>Every write gets the next <em>revision</em> of the whole store, counting from 1. All methods
 * are thread-safe. One that cannot reach the store in time throws {@link
 * dev.paceline.error.UnavailableException}; a write may then still have taken effect, and a later
 * call may succeed.
 */
public interface Rendezvous extends AutoCloseable {
  /** The environment variable in which a launcher names its rendezvous, as {@code host:port}. */
  String ADDRESS_VARIABLE = "PACELINE_RENDEZVOUS";

  /** The revision of a key that does not exist. */
  long ABSENT = 0;

  /**
   * Joins the rendezvous of a job: the one that {@value #ADDRESS_VARIABLE} names, or else the one
   * on the chief's address, which the chief starts in this call. Tasks may call it in any order.
   *
   * @param patience how long to wait for the rendezvous to come up
   */
  static Rendezvous find(ClusterResolver resolver, Duration patience) {
    return Discovery.find(resolver, System.getenv(), Credentials.fromEnvironment(), patience);
  }

  /**
   * Takes a lease, and renews it in the background until it is closed. It ends at once if this
   * process dies, and after {@code timeToLive} if it is frozen or cut off.
   */
  Lease lease(Duration timeToLive);

  /** Writes a key that outlives this process. */
  void put(String key, byte[] value);

  /**
   * Writes a key if it was last written at {@code revision}, which may be {@link #ABSENT}.
   *
   * @return whether it was written
   */
  boolean compareAndSet(String key, long revision, byte[] value);

  /** Removes a key, if it exists. */
  void delete(String key);

  /** Returns the keys that start with {@code prefix}. */
  Snapshot read(String prefix);

  /**
   * Like {@link #read}, but first waits up to {@code timeout} for one of those keys to be written
   * or removed after {@code revision}. It may return early, so call it in a loop, each time with
   * the revision of the last snapshot. Changes in between are merged, never lost.
   */
  Snapshot watch(String prefix, long revision, Duration timeout);

  /**
   * Ends this client's leases and watches. If the store lives in this process, it stops too, after
   * a bounded wait for other tasks' leases to end.
   */
  @Override
  void close();

  /** Keys that exist only while their owner does. */
  interface Lease extends AutoCloseable {
    /**
     * Writes a key that is removed when this lease ends.
     *
     * @return false, with nothing written, if the lease has ended; it never comes back
     */
    boolean put(String key, byte[] value);

    /** Ends the lease. */
    @Override
    void close();
  }
}
