package dev.paceline.data;

import dev.paceline.data.internal.ExampleFormat;
import dev.paceline.data.internal.Internals;
import java.nio.file.Path;

/**
 * TFRecord files of {@code tf.train.Example} messages, plain or gzip.
 *
 * {@snippet :
 * Source train =
 *     TfRecords.of(DataFiles.glob(folder, "train-*.tfrecord.gz"))
 *         .columns(Column.uint8("image").shape(28, 28), Column.int64("label"), Column.ids("tags"));
 * }
 */
public final class TfRecords {
  private final DataFiles files;

  private TfRecords(DataFiles files) {
    this.files = files;
  }

  /** Files whose records follow each other. */
  public static TfRecords of(DataFiles files) {
    return new TfRecords(files);
  }

  /** One local file. */
  public static TfRecords of(Path file) {
    return of(DataFiles.of(file));
  }

  /** Reads the files once, to check and index them, and returns these columns of them. */
  public Source columns(Column... columns) {
    ExampleFormat format = new ExampleFormat(Internals.specs(columns));
    return files.index((_, _) -> format);
  }
}
