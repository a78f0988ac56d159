package dev.paceline.data;

import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import dev.paceline.error.PacelineException;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.file.Path;
import java.util.zip.GZIPOutputStream;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;

/** What the tests of the file readers share. */
final class Reading {
  static final Path FIXTURES = Path.of("src/test/resources/dev/paceline/data").toAbsolutePath();

  private Reading() {}

  /** Every record of a source of one file. */
  static Batch all(Source source) {
    Source.Split split = source.splits().getFirst();
    try (Source.Reader reader = split.open()) {
      return reader.read(0, split.records());
    }
  }

  static Batch first(int count, Source source) {
    return Dataset.of(source).batch(count).batchAt(0, 0);
  }

  static byte[] gzip(byte[] bytes) throws IOException {
    ByteArrayOutputStream compressed = new ByteArrayOutputStream();
    try (OutputStream out = new GZIPOutputStream(compressed)) {
      out.write(bytes);
    }
    return compressed.toByteArray();
  }

  static void refuses(
      ThrowingCallable read, Class<? extends PacelineException> type, String... parts) {
    assertThatExceptionOfType(type)
        .isThrownBy(read)
        .withMessageContainingAll(parts)
        .withMessageNotContaining("\n");
  }
}
