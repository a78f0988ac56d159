package dev.paceline.spark;

import static org.assertj.core.api.Assertions.assertThat;

import com.sun.source.util.JavacTask;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import javax.tools.Diagnostic;
import javax.tools.DiagnosticCollector;
import javax.tools.JavaFileObject;
import javax.tools.SimpleJavaFileObject;
import javax.tools.ToolProvider;
import org.junit.jupiter.api.Test;

/** The other pages are compiled by {@code DocsCodeTest}, whose module has no Spark. */
class SparkPageTest {
  private static final String CONTEXT =
      """
      import dev.paceline.*; import dev.paceline.data.*; import dev.paceline.optim.*; \
      import dev.paceline.spark.*; import dev.paceline.strategy.*; import dev.paceline.train.*; \
      import java.nio.file.Path; import org.apache.spark.sql.SparkSession; \
      class Page { static native Model model(); void run(SparkSession spark) throws Exception {""";

  @Test
  void itsJavaCompiles() throws IOException {
    // Every other line is left empty, so that the compiler's line numbers are the page's.
    var source = new StringBuilder(CONTEXT);
    boolean inJava = false;
    for (String line : Files.readAllLines(Path.of("../docs/spark.md"))) {
      boolean fence = line.strip().startsWith("```") || line.strip().startsWith("~~~");
      source.append(inJava && !fence ? line : "").append('\n');
      inJava = fence ? line.strip().endsWith("java") : inJava;
    }
    var page = SimpleJavaFileObject.forSource(URI.create("docs/spark.md"), source + "}}");
    var found = new DiagnosticCollector<JavaFileObject>();
    List<String> options = List.of("-proc:none", "-cp", System.getProperty("java.class.path"));

    var compiler = ToolProvider.getSystemJavaCompiler();
    ((JavacTask) compiler.getTask(null, null, found, options, null, List.of(page))).analyze();

    assertThat(source).contains("SparkJob.on");
    assertThat(found.getDiagnostics())
        .filteredOn(diagnostic -> diagnostic.getKind() == Diagnostic.Kind.ERROR)
        .isEmpty();
  }
}
