package dev.paceline.examples;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.ByteArrayOutputStream;
import java.io.PrintStream;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.IntStream;

/** Captures a program's standard output. */
final class Printed {
  private Printed() {}

  static List<String> by(Runnable program) {
    PrintStream original = System.out;
    var bytes = new ByteArrayOutputStream();
    System.setOut(new PrintStream(bytes, true, UTF_8));
    try {
      program.run();
    } finally {
      System.setOut(original);
    }
    return bytes.toString(UTF_8).lines().toList();
  }

  /** The pattern's groups, from each line that it matches. */
  static List<Double> numbers(List<String> lines, String pattern) {
    return lines.stream()
        .map(Pattern.compile(pattern)::matcher)
        .filter(Matcher::matches)
        .flatMap(line -> IntStream.rangeClosed(1, line.groupCount()).mapToObj(line::group))
        .map(number -> Double.valueOf(number.replace(',', '.')))
        .toList();
  }
}
