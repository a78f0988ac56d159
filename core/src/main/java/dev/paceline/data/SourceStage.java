package dev.paceline.data;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The records of a {@link Source}, each an element.
 *
 * @param cutBy the operation that chose among the records, if one did
 */
record SourceStage(Records records, @Nullable String cutBy) implements Stage {
  private static final int MAX_RECORDS_AT_ONCE = 1024;

  @Override
  public Extent extent() {
    return Extent.ofExamples(records.count(), records.recordBytes());
  }

  @Override
  public Cursor stream(long epoch) {
    return new IndexCursor(this, epoch, Math.min(MAX_RECORDS_AT_ONCE, records.perBlock()));
  }

  @Override
  public Access open(@Nullable Shuffle order) {
    RecordReader reader = new RecordReader(records);
    return new Access() {
      @Override
      public List<Batch> read(Request request) {
        Batch rows = order == null ? runs(reader, request) : reader.gather(request.slots(), order);
        return request.joined() ? List.of(rows) : request.share(Rows.each(rows));
      }

      @Override
      public void close() {
        reader.close();
      }
    };
  }

  @Override
  public Stage then(Operation operation) {
    return operation instanceof Slice slice
        ? new SourceStage(records.slice(slice), slice.name())
        : Stage.super.then(operation);
  }

  @Override
  public Stage shardByFile(int shards, int index) {
    if (cutBy != null) {
      throw Slice.notByFile(cutBy + " counts elements across files");
    }
    return new SourceStage(records.shardBySplit(shards, index), null);
  }

  @Override
  public void describe(OrderDescription description) {
    description.origin(this);
    Arrays.stream(records.fingerprints()).forEach(description::fingerprint);
  }

  private static Batch runs(RecordReader reader, Request request) {
    long[] slots = request.slots();
    List<Batch> pieces = new ArrayList<>();
    for (int start = 0, end; start < slots.length; start = end) {
      end = request.endOfRun(start);
      pieces.add(reader.range(slots[start], slots[end - 1] + 1));
    }
    return Rows.concat(pieces);
  }
}
