package dev.paceline.cli;

import dev.paceline.error.FailedPreconditionException;
import dev.paceline.launch.internal.Program;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;

/** Where the jars and the sample data are. The {@code paceline} script names the checkout. */
final class Installation {
  private Installation() {}

  /** What every task has: Paceline, its DJL adapter and their dependencies. */
  static List<Path> library() {
    return read("library.classpath").stream()
        .filter(jar -> !String.valueOf(jar.getFileName()).startsWith("picocli-"))
        .toList();
  }

  /** The library followed by these entries. */
  static List<Path> libraryAnd(List<Path> more) {
    return Stream.concat(library().stream(), more.stream()).toList();
  }

  /** The library with the examples and the benchmarks. */
  static List<Path> programs() {
    return libraryAnd(read("programs.classpath"));
  }

  static Path sampleData() {
    return checkout().resolve("examples/data/fashion-mnist-sample");
  }

  private static List<Path> read(String name) {
    Path file = checkout().resolve("cli/target").resolve(name);
    try {
      return Program.splitClassPath(Files.readString(file).strip());
    } catch (IOException e) {
      throw new FailedPreconditionException("cannot read " + file + ": run mvn package", e);
    }
  }

  private static Path checkout() {
    String named = System.getProperty("paceline.checkout");
    if (named == null) {
      throw new FailedPreconditionException("start this program with the paceline script");
    }
    return Path.of(named);
  }
}
