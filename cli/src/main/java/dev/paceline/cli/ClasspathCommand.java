package dev.paceline.cli;

import static java.util.stream.Collectors.joining;

import java.io.File;
import java.nio.file.Path;
import picocli.CommandLine.Command;

@Command(name = "classpath", description = "Print the class path to compile a program against.")
final class ClasspathCommand implements Runnable {
  @Override
  public void run() {
    System.out.println(
        Installation.library().stream().map(Path::toString).collect(joining(File.pathSeparator)));
  }
}
