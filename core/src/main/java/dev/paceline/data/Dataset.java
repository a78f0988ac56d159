package dev.paceline.data;

import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.InvalidArgumentException;
import java.io.Serializable;
import java.util.List;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Examples in batches that are addressed by index. Batch k of epoch e is a pure function of the
 * seed, e and k, so any worker can read any step's batch and there is no iterator to save. Each
 * epoch holds every example once; its last batch may be short.
 *
 * {@snippet :
 * Dataset all = Dataset.of(Idx.of("image", images).with("label", labels));
 * Dataset validation = all.take(5000).batch(500);
 * Dataset train = all.skip(5000).shuffle(42).batch(64);
 * }
 *
 * <p>A dataset is immutable: each method that changes something returns a new one.
 */
public final class Dataset implements Serializable {
  /** Names the shuffling algorithm. Releases with the same number give the same order. */
  public static final int SHUFFLE_VERSION = 1;

  private static final int UNBATCHED = 0;

  private final Records records;
  private final @Nullable Shuffle shuffle;
  private final List<Transform> transforms;
  private final int batchSize;

  private Dataset(
      Records records, @Nullable Shuffle shuffle, List<Transform> transforms, int batchSize) {
    this.records = records;
    this.shuffle = shuffle;
    this.transforms = transforms;
    this.batchSize = batchSize;
  }

  /** The records of a source, in order and in batches of one. */
  public static Dataset of(Source source) {
    return new Dataset(Records.of(source), null, List.of(), UNBATCHED);
  }

  /** The rows of tensors in memory, in order and in batches of one. */
  public static Dataset of(Batch examples) {
    return of(new MemorySource(examples));
  }

  /** Keeps the first examples, or all if there are fewer. Call it before shuffle and batch. */
  public Dataset take(long examples) {
    checkCut("take", examples);
    return new Dataset(records.take(examples), shuffle, transforms, batchSize);
  }

  /** Drops the first examples, or all if there are fewer. Call it before shuffle and batch. */
  public Dataset skip(long examples) {
    checkCut("skip", examples);
    return new Dataset(records.skip(examples), shuffle, transforms, batchSize);
  }

  /**
   * Gives each epoch its own order of examples. Up to about 64 MiB are permuted as a whole. A
   * larger source is shuffled in blocks of about 256 KiB, then within windows of 256 blocks.
   */
  public Dataset shuffle(long seed) {
    Shuffle order = Shuffle.forRecordsOf(records.recordBytes(), seed);
    return new Dataset(records, order, transforms, batchSize);
  }

  /**
   * Shuffles with a chosen geometry. A larger window mixes better; each reader holds one in memory.
   *
   * @param blockExamples how many consecutive examples are read in one piece
   * @param windowBlocks how many blocks are mixed together
   */
  public Dataset shuffle(long seed, int blockExamples, int windowBlocks) {
    Shuffle order = new Shuffle(seed, blockExamples, windowBlocks);
    return new Dataset(records, order, transforms, batchSize);
  }

  /** Applies a function to each batch as it is read, on the task that reads it. */
  public Dataset map(Transform transform) {
    List<Transform> all = Stream.concat(transforms.stream(), Stream.of(transform)).toList();
    return new Dataset(records, shuffle, all, batchSize);
  }

  /** Sets the number of examples in a batch. */
  public Dataset batch(int size) {
    if (size < 1) {
      throw new InvalidArgumentException("the batch size must be at least 1, not " + size);
    }
    return new Dataset(records, shuffle, transforms, size);
  }

  /** The number of examples in an epoch. */
  public long examples() {
    return records.count();
  }

  /** The number of examples in every batch but the last of an epoch. */
  public int batchSize() {
    return batchSize == UNBATCHED ? 1 : batchSize;
  }

  /** The number of batches in an epoch, counting a short last one. */
  public long batchesPerEpoch() {
    return Math.ceilDiv(examples(), batchSize());
  }

  /** Which examples a batch holds, by their place before shuffling. It reads no data. */
  public long[] indicesAt(long epoch, long index) {
    int size = sizeAt(epoch, index);
    long from = index * batchSize();
    return shuffle == null
        ? LongStream.range(from, from + size).toArray()
        : shuffle.indices(examples(), epoch, from, size);
  }

  /** Reads one batch. To read many, {@link #open} a reader. */
  public Batch batchAt(long epoch, long index) {
    try (Reader reader = open()) {
      return reader.read(epoch, index);
    }
  }

  /** Opens the data for reading in this process. */
  public Reader open() {
    return new Reader();
  }

  @Override
  public String toString() {
    return "Dataset[%d examples in batches of %d, %s]"
        .formatted(examples(), batchSize(), shuffle == null ? "in order" : shuffle);
  }

  private int sizeAt(long epoch, long index) {
    if (epoch < 0 || index < 0 || index >= batchesPerEpoch()) {
      throw new InvalidArgumentException(
          "there is no batch %d of epoch %d: both count from 0, and an epoch has %d batches"
              .formatted(index, epoch, batchesPerEpoch()));
    }
    return (int) Math.min(batchSize(), examples() - index * batchSize());
  }

  private void checkCut(String method, long examples) {
    if (examples < 0) {
      throw new InvalidArgumentException("cannot " + method + " " + examples + " examples");
    }
    if (shuffle != null) {
      throw new FailedPreconditionException(
          "call " + method + " before shuffle, or each epoch would keep different examples");
    }
    if (batchSize != UNBATCHED) {
      throw new FailedPreconditionException(
          "call " + method + " before batch: it counts examples, not batches");
    }
  }

  /**
   * A pure function that keeps the number of examples. It should treat each example on its own,
   * because a worker that reads a share of a batch passes it that share alone.
   */
  @FunctionalInterface
  public interface Transform extends Serializable {
    /** Returns the changed batch. It is never given an empty one. */
    Batch apply(Batch batch);
  }

  /**
   * Reads batches while keeping files open and one shuffle window in memory. It is thread-safe, and
   * fastest when the batches of an epoch are read roughly in order.
   */
  public final class Reader implements AutoCloseable {
    private final RecordReader reader = new RecordReader(records);

    private Reader() {}

    /** Returns batch {@code index} of an epoch, both counted from 0. */
    public Batch read(long epoch, long index) {
      return read(epoch, index, 0, 1);
    }

    /**
     * Returns one share of a batch without reading the others. In order, the shares make up the
     * batch. Their sizes differ by at most one, and an empty share still has the batch's columns.
     */
    public Batch read(long epoch, long index, int part, int parts) {
      if (part < 0 || part >= parts) {
        throw new InvalidArgumentException("there is no part " + part + " of " + parts);
      }
      long size = sizeAt(epoch, index);
      long from = index * batchSize() + size * part / parts;
      long to = index * batchSize() + size * (part + 1) / parts;
      return from == to
          ? positions(epoch, from, 1).slice(0, 0)
          : positions(epoch, from, (int) (to - from));
    }

    @Override
    public void close() {
      reader.close();
    }

    private Batch positions(long epoch, long from, int count) {
      Batch batch =
          shuffle == null
              ? reader.range(from, from + count)
              : reader.gather(shuffle.indices(examples(), epoch, from, count), shuffle);
      for (Transform transform : transforms) {
        batch = transform.apply(batch);
        if (batch.size() != count) {
          throw new InvalidArgumentException(
              "a map turned %d examples into %d; it must keep their number"
                  .formatted(count, batch.size()));
        }
      }
      return batch;
    }
  }
}
