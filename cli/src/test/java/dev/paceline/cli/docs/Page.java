package dev.paceline.cli.docs;

import static java.util.Collections.nCopies;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Locale;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;

/**
 * A Markdown file, as its fenced blocks and the rest.
 *
 * @param name its path from the root of the checkout
 * @param prose its lines, with those of blocks left empty
 */
record Page(String name, List<String> prose, List<Block> blocks) {
  static final Path ROOT = Path.of("..").toAbsolutePath().normalize();

  private static final Pattern FENCE = Pattern.compile("[\\s>]*(`{3,}|~{3,})(.*)");
  private static final Pattern HEADING = Pattern.compile("#+ +(.*)");
  private static final Pattern LINK = Pattern.compile("(?:]\\(|^\\[[^]]+]: +)([^)\\s]+)");

  /** The line is that of the first line of code, counted from 1. */
  record Block(String page, int line, String language, String code) {}

  record Link(int line, String target) {}

  /** The README and the manual. */
  static List<Page> manual() throws IOException {
    try (Stream<Path> files = Files.list(ROOT.resolve("docs"))) {
      return Stream.concat(
              Stream.of("README.md"), files.map(file -> "docs/" + file.getFileName()).sorted())
          .filter(name -> name.endsWith(".md"))
          .map(Page::read)
          .toList();
    }
  }

  static Page read(String name) {
    try {
      return parse(name, Files.readString(ROOT.resolve(name)));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  static Page parse(String name, String text) {
    List<String> lines = text.lines().toList();
    List<String> prose = new ArrayList<>();
    List<Block> blocks = new ArrayList<>();
    while (prose.size() < lines.size()) {
      int at = prose.size();
      Matcher fence = FENCE.matcher(lines.get(at));
      if (!fence.matches()) {
        prose.add(lines.get(at));
        continue;
      }
      List<String> code =
          lines.stream()
              .skip(at + 1)
              .takeWhile(line -> !line.strip().equals(fence.group(1)))
              .toList();
      if (at + 1 + code.size() == lines.size()) {
        throw new IllegalArgumentException(name + ":" + (at + 1) + ": this block is never closed");
      }
      blocks.add(new Block(name, at + 2, fence.group(2).strip(), String.join("\n", code)));
      prose.addAll(nCopies(code.size() + 2, ""));
    }
    return new Page(name, prose, blocks);
  }

  List<Link> links() {
    List<Link> links = new ArrayList<>();
    for (int i = 0; i < prose.size(); i++) {
      Matcher link = LINK.matcher(prose.get(i).replaceAll("`[^`]*`", ""));
      while (link.find()) {
        links.add(new Link(i + 1, link.group(1)));
      }
    }
    return links;
  }

  /** The names that GitHub gives the headings. */
  Set<String> anchors() {
    Set<String> anchors = new HashSet<>();
    for (String line : prose) {
      Matcher heading = HEADING.matcher(line);
      if (heading.matches()) {
        String words = heading.group(1).toLowerCase(Locale.ROOT);
        String anchor = words.replaceAll("[^\\p{L}\\p{N}_ -]", "").replace(' ', '-');
        String free = anchor;
        for (int repeat = 1; !anchors.add(free); repeat++) {
          free = anchor + "-" + repeat;
        }
      }
    }
    return anchors;
  }
}
