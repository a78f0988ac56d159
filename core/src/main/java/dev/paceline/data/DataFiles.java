package dev.paceline.data;

import dev.paceline.data.internal.RecordFile;
import dev.paceline.data.internal.RecordFormat;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.NotFoundException;
import dev.paceline.storage.Storage;
import java.net.URI;
import java.nio.file.FileSystems;
import java.nio.file.Path;
import java.nio.file.PathMatcher;
import java.util.ArrayList;
import java.util.List;
import java.util.regex.PatternSyntaxException;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The files that a reader takes, in the order in which their records are numbered. Only their
 * locations travel, so each worker must see the same files at the same URIs.
 */
public final class DataFiles {
  private final List<URI> locations;
  private final @Nullable URI indexFolder;

  private DataFiles(List<URI> locations, @Nullable URI indexFolder) {
    if (locations.isEmpty()) {
      throw new InvalidArgumentException("a reader needs at least one file");
    }
    this.locations = locations;
    this.indexFolder = indexFolder;
  }

  /** Files in any {@link Storage}. */
  public static DataFiles of(URI... files) {
    return new DataFiles(List.of(files), null);
  }

  /** Local files. */
  public static DataFiles of(Path... files) {
    return of(Stream.of(files).map(Path::toUri).toArray(URI[]::new));
  }

  /**
   * The files below a folder that match a pattern such as {@code part-*.csv}, sorted by name. The
   * syntax is that of {@link java.nio.file.FileSystem#getPathMatcher}. As in a shell, a name that
   * starts with a dot is left out unless the pattern has such a name.
   *
   * @throws NotFoundException if no file matches
   */
  public static DataFiles glob(URI folder, String pattern) {
    PathMatcher matcher;
    try {
      matcher = FileSystems.getDefault().getPathMatcher("glob:" + pattern);
    } catch (PatternSyntaxException e) {
      throw new InvalidArgumentException(
          "'%s' is not a glob: %s".formatted(pattern, e.getDescription()), e);
    }
    List<URI> files = new ArrayList<>();
    for (URI file : Storage.of(folder).list(folder)) {
      String name = folder.relativize(file).getPath();
      if (matcher.matches(Path.of(name)) && (isHidden(pattern) || !isHidden(name))) {
        files.add(file);
      }
    }
    if (files.isEmpty()) {
      throw new NotFoundException(
          "no file in %s matches %s".formatted(Storage.describe(folder), pattern));
    }
    return new DataFiles(List.copyOf(files), null);
  }

  /** The files below a local folder that match a pattern, as in {@link #glob(URI, String)}. */
  public static DataFiles glob(Path folder, String pattern) {
    return glob(folder.toUri(), pattern);
  }

  /**
   * Keeps the indexes of CSV, TFRecord and text files in a folder, so that other programs and later
   * runs need not read the files to their ends before they start.
   */
  public DataFiles keepIndexesIn(URI folder) {
    return new DataFiles(locations, folder);
  }

  /** Keeps the indexes in a local folder, as in {@link #keepIndexesIn(URI)}. */
  public DataFiles keepIndexesIn(Path folder) {
    return keepIndexesIn(folder.toUri());
  }

  /** The files, in order. */
  public List<URI> locations() {
    return locations;
  }

  Source index(RecordFormat.Detector format) {
    return RecordFile.index(locations, format, indexFolder);
  }

  private static boolean isHidden(String name) {
    return name.startsWith(".") || name.contains("/.");
  }
}
