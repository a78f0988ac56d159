package dev.paceline.ps;

import dev.paceline.data.DatasetIterator;
import dev.paceline.data.ElementSpec;
import dev.paceline.remote.RemoteSupplier;

/**
 * A dataset that each worker has for itself, for closures to read through iterators.
 *
 * {@snippet :
 * PerWorker<DatasetIterator<Batch>> batches = coordinator.perWorkerDataset(train).iterator();
 * coordinator.scheduleStep(() -> step(batches.get().next()));
 * }
 *
 * <p>A worker that restarts begins its iterators again, and a closure that runs again takes another
 * element. For exact epochs, name each step's batch by its index instead.
 *
 * @param <T> a batch, or one for each replica
 */
public final class PerWorkerDataset<T> implements AutoCloseable {
  private final ClusterCoordinator coordinator;
  private final PerWorker<?> dataset;
  private final RemoteSupplier<DatasetIterator<T>> iterator;
  private final RemoteSupplier<ElementSpec> elementSpec;

  PerWorkerDataset(
      ClusterCoordinator coordinator,
      PerWorker<?> dataset,
      RemoteSupplier<DatasetIterator<T>> iterator,
      RemoteSupplier<ElementSpec> elementSpec) {
    this.coordinator = coordinator;
    this.dataset = dataset;
    this.iterator = iterator;
    this.elementSpec = elementSpec;
  }

  /** Returns a new iterator, which starts from the beginning on each worker. */
  public PerWorker<DatasetIterator<T>> iterator() {
    return coordinator.perWorker(iterator);
  }

  /** Schedules a closure that reads the first element on some worker, and waits for it. */
  public ElementSpec elementSpec() {
    return coordinator.schedule(elementSpec).fetch();
  }

  /** Frees the dataset on every worker. Call it after the closures that read it have ended. */
  @Override
  public void close() {
    dataset.close();
  }
}
