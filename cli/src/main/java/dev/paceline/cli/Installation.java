package dev.paceline.cli;

import dev.paceline.error.FailedPreconditionException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;

/** Where the jars and the sample data are: in the folder that the {@code paceline} script names. */
final class Installation {
  private Installation() {}

  /** What every task has: Paceline, its DJL adapter and their dependencies. */
  static List<Path> library() {
    return jarsIn("lib");
  }

  /** The library followed by these entries. */
  static List<Path> libraryAnd(List<Path> more) {
    return Stream.concat(library().stream(), more.stream()).toList();
  }

  /** The library with the examples and the benchmarks. */
  static List<Path> programs() {
    return libraryAnd(jarsIn("lib/programs"));
  }

  /** Where the {@code paceline} script looks for an archive of the library's classes. */
  static Path classArchive() {
    return folder().resolve("lib/classes.jsa");
  }

  static Path sampleData() {
    return folder().resolve("examples/data/fashion-mnist-sample");
  }

  private static List<Path> jarsIn(String name) {
    Path jars = folder().resolve(name);
    try (Stream<Path> files = Files.list(jars)) {
      return files.filter(file -> file.toString().endsWith(".jar")).sorted().toList();
    } catch (IOException e) {
      throw new FailedPreconditionException("the installation is damaged: cannot list " + jars, e);
    }
  }

  static Path folder() {
    String named = System.getProperty("paceline.installation");
    if (named == null) {
      throw new FailedPreconditionException("start this program with the paceline script");
    }
    return Path.of(named);
  }
}
