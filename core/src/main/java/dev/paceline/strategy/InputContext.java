package dev.paceline.strategy;

import dev.paceline.error.InvalidArgumentException;

/**
 * Tells a {@link DatasetFunction} which worker it is on, as in {@code
 * data.shard(input.workerCount(), input.workerIndex())}.
 *
 * @param workerIndex from 0 to {@code workerCount - 1}, even if the tasks' own numbers have gaps
 * @param replicasPerWorker how many replicas this worker feeds
 * @param replicaCount how many replicas work in step: those of all workers if they are mirrored,
 *     those of this worker under parameter servers
 */
public record InputContext(
    int workerIndex, int workerCount, int replicasPerWorker, int replicaCount) {

  /** Divides a global batch among the replicas in step, whose number must divide it. */
  public int perReplicaBatchSize(int globalBatchSize) {
    if (globalBatchSize < 1 || globalBatchSize % replicaCount != 0) {
      throw new InvalidArgumentException(
          "a batch of %d cannot be divided evenly among %d replicas"
              .formatted(globalBatchSize, replicaCount));
    }
    return globalBatchSize / replicaCount;
  }

  int workersInStep() {
    return replicaCount / replicasPerWorker;
  }
}
