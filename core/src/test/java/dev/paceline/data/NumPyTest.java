package dev.paceline.data;

import static dev.paceline.data.Reading.FIXTURES;
import static dev.paceline.data.Reading.all;
import static dev.paceline.data.Reading.refuses;
import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static org.assertj.core.api.Assertions.assertThat;

import dev.paceline.error.DataLossException;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.NotFoundException;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Tensor;
import java.io.BufferedOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.zip.ZipEntry;
import java.util.zip.ZipOutputStream;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class NumPyTest {
  private static final Tensor SIGNED = Tensor.range(-12, 12).reshape(4, 3, 2);

  @TempDir Path folder;

  private Path npy(String dict, int dataBytes) throws IOException {
    byte[] header = ("\u0093NUMPY\1\0" + (char) dict.length() + "\0" + dict).getBytes(ISO_8859_1);
    return Files.write(folder.resolve("x.npy"), Arrays.copyOf(header, header.length + dataBytes));
  }

  private Path shaped(String shape, int dataBytes) throws IOException {
    return npy("{'shape': (" + shape + "), 'descr': '<f4', 'fortran_order': False}", dataBytes);
  }

  @ParameterizedTest
  @ValueSource(strings = {"types.npz", "types-compressed.npz"})
  void readsEveryTypeThatNumPyWrote(String name) {
    Source source = Npz.of(FIXTURES.resolve(name)).columns();
    Batch batch = all(source);

    Map.of(
            "i2",
            DType.INT32,
            "i4",
            DType.INT32,
            "i8",
            DType.INT64,
            "f2",
            DType.FLOAT16,
            "f4",
            DType.FLOAT32,
            "f8",
            DType.FLOAT64)
        .forEach(
            (type, dtype) ->
                assertThat(batch.get(type))
                    .isEqualTo(batch.get("big_" + type))
                    .isEqualTo(SIGNED.cast(dtype)));
    Map.of("u1", 0xffL, "u2", 0xffffL, "u4", 0xffffffffL, "u8", -1L)
        .forEach(
            (type, max) ->
                assertThat(batch.get(type).toLongArray())
                    .startsWith(max, max - 1)
                    .endsWith(max - 23));
    assertThat(batch.get("i1")).isEqualTo(SIGNED.cast(DType.INT32));
    assertThat(batch.get("fortran")).isEqualTo(batch.get("f4"));
    assertThat(batch.get("bool").toBooleanArray()).containsExactly(true, false, false, true);
    assertThat(batch.get("text").toStringArray()).containsExactly("", "café", "🚴", "a b");
    assertThat(batch.get("ascii").toStringArray()).containsExactly("", "one", "three", "a b");
    try (Source.Reader reader = source.splits().getFirst().open()) {
      assertThat(reader.read(1, 3)).isEqualTo(batch.slice(1, 3));
    }
  }

  @Test
  void readsEachVersionAsShardsAndRenamesArrays() {
    Tensor one = SIGNED.cast(DType.FLOAT32);
    DataFiles shards = DataFiles.glob(FIXTURES, "version?.npy");

    assertThat(Reading.first(99, Npy.of("x", shards).with("y", shards)).get("y"))
        .isEqualTo(Tensor.concat(0, List.of(one, one, one)));
    assertThat(
            Reading.first(
                99, Npz.of(DataFiles.glob(FIXTURES, "types*.npz")).columns(Map.of("x", "f4"))))
        .isEqualTo(Batch.of("x", Tensor.concat(0, List.of(one, one))));
    refuses(
        () -> Npy.of("x", shards).with("y", FIXTURES.resolve("version1.npy")),
        InvalidArgumentException.class,
        "has 1 files");
    refuses(
        () -> Npy.of("x", DataFiles.of(FIXTURES.resolve("version1.npy"), shaped("1,", 4))),
        InvalidArgumentException.class,
        "float32[]",
        "float32[3, 2]");
  }

  @Test
  void arraysThatNoTensorHoldsAreRefusedByName() {
    Npz npz = Npz.of(FIXTURES.resolve("refused.npz"));

    refuses(
        () -> npz.columns("objects"),
        InvalidArgumentException.class,
        "refused.npz, member 'objects.npy'",
        "pickled");
    refuses(() -> npz.columns("complex"), InvalidArgumentException.class, "'<c8'");
    refuses(() -> npz.columns("structured"), InvalidArgumentException.class, "structured records");
    refuses(() -> npz.columns("scalar"), InvalidArgumentException.class, "no dimension");
    refuses(() -> npz.columns("x"), NotFoundException.class, "no array 'x'", "'scalar'");
    refuses(
        () -> Npy.of("x", FIXTURES.resolve("types.npz")), InvalidArgumentException.class, "Npz");
  }

  @Test
  void absurdHeadersAreRefusedWithoutAllocating() throws IOException {
    refuses(
        () -> Npy.of("x", shaped("1000000000000, 100", 8)),
        DataLossException.class,
        "is truncated");
    refuses(
        () -> Npy.of("x", shaped("1, 4294967296, 4294967296", 8)),
        DataLossException.class,
        "1 GiB");
    refuses(
        () -> Npy.of("x", shaped("4611686018427387904,", 0)),
        DataLossException.class,
        "no file can hold");
    refuses(
        () -> Npy.of("x", shaped("9".repeat(30), 0)), DataLossException.class, "no file can hold");
    refuses(() -> Npy.of("x", shaped("-1,", 0)), DataLossException.class, "lacks a valid");
    Path file =
        Files.write(
            folder.resolve("y.npy"), "\u0093NUMPY\2\0\377\377\377\377".getBytes(ISO_8859_1));
    refuses(
        () -> Npy.of("x", file), DataLossException.class, "claims a header of 4294967295 bytes");
  }

  @Test
  void anArrayWhoseValuesChangedIsNoticedAndHasAnotherFingerprint() throws IOException {
    Path file = shaped("2,", 8);
    Source.Split before = Npy.of("x", file).splits().getFirst();
    byte[] bytes = Files.readAllBytes(file);
    bytes[bytes.length - 1] = 1;
    Files.write(file, bytes);

    refuses(before::open, FailedPreconditionException.class, file + " is not the file");
    assertThat(Npy.of("x", file).splits().getFirst().fingerprint())
        .isNotEqualTo(before.fingerprint());
  }

  @Test
  void readsAZip64Directory() throws IOException {
    Path file = folder.resolve("many.npz");
    try (var zip = new ZipOutputStream(new BufferedOutputStream(Files.newOutputStream(file)))) {
      // More members than the plain directory can count.
      for (int i = 0; i < 0x10000; i++) {
        ZipEntry empty = new ZipEntry(Integer.toString(i));
        empty.setMethod(ZipEntry.STORED);
        empty.setSize(0);
        empty.setCrc(0);
        zip.putNextEntry(empty);
      }
      zip.putNextEntry(new ZipEntry("x.npy"));
      Files.copy(FIXTURES.resolve("version1.npy"), zip);
    }

    assertThat(all(Npz.of(file).columns()).get("x")).isEqualTo(SIGNED.cast(DType.FLOAT32));
  }
}
