package dev.paceline.cli.docs;

import static java.util.stream.Collectors.joining;

import com.sun.source.util.JavacTask;
import dev.paceline.cli.docs.Page.Block;
import java.io.IOException;
import java.net.URI;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.regex.Pattern;
import javax.tools.Diagnostic;
import javax.tools.DiagnosticCollector;
import javax.tools.JavaFileObject;
import javax.tools.SimpleJavaFileObject;
import javax.tools.ToolProvider;

/**
 * Compiles blocks of Java from Markdown. One that begins with an import is a whole file, and gets
 * no help. Any other may use what {@link #CONTEXT} declares for its page, and holds either
 * statements or, if a line begins with {@code static}, the members of a class named {@code Shop}.
 */
final class Snippets {
  private static final String CONTEXT = "cli/src/test/resources/docs/context.md";
  private static final Pattern MEMBER = Pattern.compile("^static ", Pattern.MULTILINE);

  private Snippets() {}

  /** Returns the errors, each as {@code page:line: message}. */
  static List<String> errorsIn(List<Block> blocks) throws IOException {
    Page context = Page.read(CONTEXT);
    Block imports = context.blocks().getFirst();
    String header = imports.code().lines().collect(joining(" "));
    List<JavaFileObject> units = new ArrayList<>();
    for (Block block : blocks) {
      String scope = "package block" + units.size() + ";";
      if (block.code().startsWith("import ")) {
        units.add(new Unit(block, scope, ""));
        continue;
      }
      units.add(
          new Unit(declarations(context, block.page()), scope + header + "class Context {", "}"));
      String shop = scope + header + "class Shop extends Context {";
      units.add(
          MEMBER.matcher(block.code()).find()
              ? new Unit(block, shop, "}")
              : new Unit(block, shop + "void run() throws Exception {", "}}"));
    }
    return compile(units);
  }

  /** The block under the heading that names the page, or an empty one. */
  private static Block declarations(Page context, String page) {
    int heading = context.prose().indexOf("## " + page);
    return context.blocks().stream()
        .filter(block -> heading >= 0 && block.line() > heading)
        .findFirst()
        .orElse(new Block(CONTEXT, 1, "java", ""));
  }

  private static List<String> compile(List<JavaFileObject> units) throws IOException {
    var diagnostics = new DiagnosticCollector<JavaFileObject>();
    List<String> options = List.of("-proc:none", "-cp", System.getProperty("java.class.path"));
    var compiler = ToolProvider.getSystemJavaCompiler();
    try (var files = compiler.getStandardFileManager(diagnostics, null, null)) {
      ((JavacTask) compiler.getTask(null, files, diagnostics, options, null, units)).analyze();
    }
    return diagnostics.getDiagnostics().stream()
        .filter(found -> found.getKind() == Diagnostic.Kind.ERROR)
        .map(Snippets::describe)
        .distinct()
        .toList();
  }

  private static String describe(Diagnostic<? extends JavaFileObject> error) {
    String page = error.getSource() instanceof Unit unit ? unit.page : "javac";
    return page + ":" + error.getLineNumber() + ": " + error.getMessage(Locale.ROOT);
  }

  /**
   * A block in its wrapping, padded so that its lines have the numbers that they have on the page.
   */
  private static final class Unit extends SimpleJavaFileObject {
    private final String page;
    private final String source;

    Unit(Block block, String before, String after) {
      super(URI.create("page:/" + block.page()), Kind.SOURCE);
      page = block.page();
      source = "\n".repeat(block.line() - 1) + before + block.code() + "\n" + after;
    }

    @Override
    public String getCharContent(boolean ignoreEncodingErrors) {
      return source;
    }

    @Override
    public boolean isNameCompatible(String simpleName, Kind kind) {
      return !simpleName.endsWith("-info");
    }
  }
}
