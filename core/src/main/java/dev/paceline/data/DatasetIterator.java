package dev.paceline.data;

import dev.paceline.error.OutOfRangeException;
import java.util.Iterator;

/**
 * One pass over a dataset. It frees its threads, files and buffers at the end, when it is closed,
 * or some time after it is dropped.
 *
 * <p>Threads may share one, and each element then goes to one of them. If reading an element
 * throws, the next call goes on with the element after it.
 *
 * @param <T> a batch, or one for each replica
 */
public interface DatasetIterator<T> extends Iterator<T>, AutoCloseable {
  /**
   * Returns the next element.
   *
   * @throws OutOfRangeException at the end, and on every later call
   */
  @Override
  T next();

  /** Stops the pass. Reading is refused from then on. */
  @Override
  void close();
}
