package dev.paceline.data.internal;

import dev.paceline.error.DataLossException;
import dev.paceline.error.InvalidArgumentException;
import java.io.IOException;
import java.util.List;
import java.util.Objects;
import org.jspecify.annotations.Nullable;

/** A TFRecord file whose records are {@code tf.train.Example} messages. */
public record ExampleFormat(List<ColumnSpec> columns) implements RecordFormat {
  @Override
  public Cursor open(Input in, String file, long lines) {
    return new Cursor() {
      private long offset;
      private byte @Nullable [] record;

      @Override
      public boolean next() {
        offset = in.position();
        record = TfRecordFraming.read(in, file);
        return record != null;
      }

      @Override
      public void decode(List<ColumnValues> values) {
        try {
          Example example = new Example(Objects.requireNonNull(record));
          for (ColumnValues column : values) {
            for (String feature : column.spec().fields()) {
              add(example, feature, column);
            }
          }
        } catch (IOException e) {
          throw new DataLossException(
              "%s: the record at offset %d is not an Example".formatted(file, offset), e);
        }
      }

      private void add(Example example, String feature, ColumnValues column) throws IOException {
        try {
          example.addTo(column, feature);
          column.endField();
        } catch (InvalidArgumentException e) {
          String hint =
              example.names().contains(feature)
                  ? ""
                  : ". The record has " + Cells.quote(example.names());
          throw new InvalidArgumentException(
              "%s, record at offset %d, feature '%s': %s%s"
                  .formatted(file, offset, feature, e.getMessage(), hint),
              e);
        }
      }
    };
  }
}
