package dev.paceline.monitor.internal;

import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.CREATE_NEW;

import dev.paceline.data.internal.TfRecordFraming;
import dev.paceline.monitor.internal.wire.Event;
import dev.paceline.monitor.internal.wire.Summary;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.UUID;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Appends scalars to a TensorBoard event file of its own, which it makes at the first. */
final class EventFile {
  private static final Logger LOG = LoggerFactory.getLogger(EventFile.class);

  private final Path folder;
  private @Nullable Path file;
  private boolean isFailing;

  EventFile(Path folder) {
    this.folder = folder;
  }

  /** Rows that cannot be written are dropped. */
  void append(List<Scalars.Row> rows) {
    if (rows.isEmpty()) {
      return;
    }
    try {
      ByteArrayOutputStream records = new ByteArrayOutputStream();
      for (Scalars.Row row : rows) {
        TfRecordFraming.write(records, event(row).toByteArray());
      }
      if (file == null) {
        file = create(rows.getFirst().time());
      }
      Files.write(file, records.toByteArray(), APPEND);
      isFailing = false;
    } catch (IOException e) {
      if (!isFailing) {
        LOG.warn(
            "Cannot write TensorBoard events in {}, and training goes on: {}",
            folder,
            e.toString());
      }
      isFailing = true;
      // Readers stop at a torn record, so later rows need another file.
      file = null;
    }
  }

  private Path create(long time) throws IOException {
    Event first =
        Event.newBuilder().setWallTime(time / 1e3).setFileVersion("brain.Event:2").build();
    ByteArrayOutputStream record = new ByteArrayOutputStream();
    TfRecordFraming.write(record, first.toByteArray());
    // Readers take files in the order of their names.
    String name = "events.out.tfevents." + time / 1000 + "." + time + "." + UUID.randomUUID();
    Path created = Files.createDirectories(folder).resolve(name);
    try {
      return Files.write(created, record.toByteArray(), CREATE_NEW);
    } catch (IOException e) {
      Files.deleteIfExists(created); // Or a full disk would gain an empty file every second.
      throw e;
    }
  }

  private static Event event(Scalars.Row row) {
    Summary.Builder summary = Summary.newBuilder();
    row.values()
        .forEach(
            (tag, value) ->
                summary.addValueBuilder().setTag(tag).setSimpleValue(value.floatValue()));
    return Event.newBuilder()
        .setWallTime(row.time() / 1e3)
        .setStep(row.step())
        .setSummary(summary)
        .build();
  }
}
