package dev.paceline.data;

import static dev.paceline.data.Reading.FIXTURES;
import static dev.paceline.data.Reading.all;
import static dev.paceline.data.Reading.refuses;
import static java.nio.ByteOrder.LITTLE_ENDIAN;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import com.google.protobuf.CodedOutputStream;
import dev.paceline.data.internal.TfRecordFraming;
import dev.paceline.error.DataLossException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.Tensor;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.HexFormat;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class TfRecordsTest {
  private static final Path EXAMPLES = FIXTURES.resolve("examples.tfrecord");

  /** An Example whose feature x is the int64 list [7, 8], not packed. */
  private static final byte[] UNPACKED = HexFormat.of().parseHex("0a0d0a0b0a017812061a0408070808");

  @TempDir Path folder;

  private static byte[] framed(byte[] record) throws IOException {
    ByteArrayOutputStream out = new ByteArrayOutputStream();
    TfRecordFraming.write(out, record);
    return out.toByteArray();
  }

  private Source read(byte[] bytes, Column column) throws IOException {
    return TfRecords.of(Files.write(folder.resolve("data"), bytes)).columns(column);
  }

  @ParameterizedTest
  @ValueSource(strings = {"examples.tfrecord", "examples.tfrecord.gz"})
  void readsWhatTensorFlowWrote(String name) {
    Batch batch =
        all(
            TfRecords.of(FIXTURES.resolve(name))
                .columns(
                    Column.int64("label"),
                    Column.float32("point").shape(2),
                    Column.uint8("image").from("pixels").shape(2, 2),
                    Column.string("city"),
                    Column.key("place").from("city"),
                    Column.float64("age").orElse(-1),
                    Column.ids("seen"),
                    Column.keys("tags")));

    assertThat(batch.get("label").toLongArray()).containsExactly(-2, -1, 0, 1, 2);
    assertThat(batch.get("point").slice(3, 5))
        .isEqualTo(Tensor.of(new float[] {0.75f, -3, 1, -4}, 2, 2));
    assertThat(batch.get("image").slice(4, 5))
        .isEqualTo(Tensor.of(new byte[] {4, -1, -128, 0}, 1, 2, 2));
    assertThat(batch.get("city").toStringArray()).startsWith("Köln 0", "Köln 1");
    assertThat(batch.get("place").toLongArray()).endsWith(Keys.of("Köln 4"));
    assertThat(batch.get("age").toDoubleArray()).containsExactly(-1, 21, -1, 23, -1);
    assertThat(batch.idLists("seen").offsets().toLongArray()).containsExactly(0, 0, 1, 3, 6, 10);
    assertThat(batch.idLists("seen").get(2)).containsExactly(1L << 40, (1L << 40) + 1);
    assertThat(batch.idLists("tags").get(2)).containsExactly(Keys.of("tag0"), Keys.of("tag1"));
  }

  @Test
  void framesARecordAsTensorFlowDoes() throws IOException {
    byte[] file = Files.readAllBytes(EXAMPLES);
    int length = ByteBuffer.wrap(file).order(LITTLE_ENDIAN).getInt();

    assertThat(framed(Arrays.copyOfRange(file, 12, 12 + length)))
        .isEqualTo(Arrays.copyOf(file, length + 16));
  }

  @Test
  void readsUnpackedListsAndAFileThatStartsLikeGzip() throws IOException {
    // An unknown field pads the record to a length whose low bytes are gzip's magic number.
    byte[] record = Arrays.copyOf(UNPACKED, 0x8b1f);
    var padding =
        CodedOutputStream.newInstance(record, UNPACKED.length, record.length - UNPACKED.length);
    padding.writeByteArray(9, new byte[padding.spaceLeft() - 4]);

    assertThat(all(read(framed(record), Column.ids("x"))).idLists("x").get(0))
        .containsExactly(7, 8);
  }

  @Test
  void aFeatureThatDoesNotFitNamesTheFileAndTheOffset() {
    TfRecords file = TfRecords.of(EXAMPLES);
    String at = EXAMPLES + ", record at offset 0, feature ";

    refuses(
        () -> file.columns(Column.float32("age")),
        InvalidArgumentException.class,
        at + "'age'",
        "orElse",
        "'label'");
    refuses(
        () -> file.columns(Column.float32("point")),
        InvalidArgumentException.class,
        at,
        "there are 2 values");
    refuses(
        () -> file.columns(Column.int64("point")),
        InvalidArgumentException.class,
        at,
        "float list");
    refuses(
        () -> file.columns(Column.string("pixels")),
        InvalidArgumentException.class,
        at,
        "not UTF-8");
    refuses(
        () -> file.columns(Column.uint8("label")),
        InvalidArgumentException.class,
        at,
        "-2 does not fit");
    refuses(
        () -> read(framed("plain text".getBytes(UTF_8)), Column.ids("x")),
        DataLossException.class,
        "offset 0 is not an Example");
  }

  @Test
  void aCutOrAFlippedBitNamesTheRecordsOffset() throws IOException {
    byte[] one = framed(UNPACKED);
    byte[] two = ByteBuffer.allocate(2 * one.length).put(one).put(one).array();
    String at = folder.resolve("data") + ": the record at offset " + one.length;
    for (int i = one.length + 1; i < two.length; i++) {
      byte[] cut = Arrays.copyOf(two, i);
      byte[] flipped = two.clone();
      flipped[i] ^= 4;

      refuses(() -> read(cut, Column.ids("x")), DataLossException.class, at, "is truncated");
      refuses(() -> read(flipped, Column.ids("x")), DataLossException.class, at, "wrong checksum");
    }
  }

  @ParameterizedTest
  @ValueSource(longs = {-1, 1L << 40, (256 << 20) + 1})
  void anAbsurdLengthWithAGoodChecksumIsRefused(long length) {
    ByteBuffer header = ByteBuffer.allocate(12).order(LITTLE_ENDIAN).putLong(length);
    header.putInt(TfRecordFraming.maskedCrc(Arrays.copyOf(header.array(), 8)));

    refuses(
        () -> read(header.array(), Column.ids("x")),
        DataLossException.class,
        "the limit is 256 MiB");
  }
}
