package dev.paceline.bench;

import dev.paceline.data.Column;
import dev.paceline.data.Csv;
import dev.paceline.data.Dataset;
import dev.paceline.data.Source;
import dev.paceline.error.InternalException;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectOutputStream;
import java.io.UncheckedIOException;
import java.io.Writer;
import java.lang.management.ManagementFactory;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.SplittableRandom;
import java.util.stream.Collectors;

/**
 * Indexes a CSV of clicks and reads one shuffled epoch of it, then does the same with a file ten
 * times larger. Both are larger than the shuffle's window, so they should need the same memory.
 */
final class Read {
  private static final int ROWS = 250_000;
  private static final int HEAP_SAMPLES = 4;
  private static final double MEBIBYTE = 1 << 20;

  private Read() {}

  static void run() {
    try {
      Path file = Files.createTempFile("paceline-read-", ".csv");
      try {
        write(file, ROWS);
        for (int warmUp = 0; warmUp < 3; warmUp++) {
          measure(file, ROWS);
        }
        measure(file, ROWS).report("read 1x");
        write(file, 10 * ROWS);
        measure(file, 10 * ROWS).report("read 10x");
      } finally {
        Files.delete(file);
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private record Result(
      long fileBytes, long indexNanos, long epochNanos, long heapBytes, long sentBytes) {
    void report(String workload) {
      Harness.report("paceline", workload + " file", fileBytes / MEBIBYTE, "MiB");
      Harness.report("paceline", workload + " indexing", indexNanos / 1e9, "s");
      Harness.report("paceline", workload + " epoch", epochNanos / 1e9, "s");
      Harness.report("paceline", workload + " live heap", heapBytes / MEBIBYTE, "MiB");
      Harness.report("paceline", workload + " index", sentBytes / 1024.0, "KiB");
    }
  }

  private static Result measure(Path file, long rows) throws IOException {
    long start = System.nanoTime();
    Source source =
        Csv.of(file)
            .columns(
                Column.int64("id"),
                Column.float32("clicked"),
                Column.float32("dense").from("price", "visits").orElse(0),
                Column.key("keys").from("site", "advert"),
                Column.ids("seen"));
    long indexNanos = System.nanoTime() - start;

    Dataset dataset = Dataset.of(source).shuffle(42, 4096, 32).batch(512);
    long batches = dataset.batchesPerEpoch();
    long epochNanos = 0;
    long heapBytes = 0;
    long idSum = 0;
    try (var reader = dataset.open()) {
      for (long k = 0; k < batches; k++) {
        start = System.nanoTime();
        idSum += Arrays.stream(reader.read(0, k).get("id").toLongArray()).sum();
        epochNanos += System.nanoTime() - start;
        if ((k + 1) % (batches / HEAP_SAMPLES) == 0) {
          System.gc();
          heapBytes =
              Math.max(
                  heapBytes, ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed());
        }
      }
    }
    if (idSum != rows * (rows - 1) / 2) {
      throw new InternalException("the ids of %d rows add up to %d".formatted(rows, idSum));
    }
    return new Result(Files.size(file), indexNanos, epochNanos, heapBytes, serializedBytes(source));
  }

  private static long serializedBytes(Source source) throws IOException {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (ObjectOutputStream out = new ObjectOutputStream(bytes)) {
      out.writeObject(source);
    }
    return bytes.size();
  }

  private static void write(Path file, int rows) throws IOException {
    SplittableRandom random = new SplittableRandom(1);
    try (Writer out = Files.newBufferedWriter(file)) {
      out.write("id,clicked,price,visits,site,advert,seen\n");
      for (int row = 0; row < rows; row++) {
        out.write(
            String.join(
                ",",
                Integer.toString(row),
                Integer.toString(random.nextInt(2)),
                Double.toString(random.nextInt(100_000) / 100.0),
                random.nextInt(5) == 0 ? "" : Integer.toString(random.nextInt(1000)),
                Integer.toHexString(random.nextInt()),
                Integer.toHexString(random.nextInt()),
                random
                    .ints(random.nextInt(6), 0, 100_000)
                    .mapToObj(Integer::toString)
                    .collect(Collectors.joining("|"))));
        out.write('\n');
      }
    }
  }
}
