package dev.paceline.cli.docs;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.cli.docs.Page.Block;
import java.io.IOException;
import java.util.List;
import java.util.Set;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;

class DocsCodeTest {
  /** It needs Spark, so {@code SparkPageTest} compiles it. */
  private static final String SPARK = "docs/spark.md";

  private static final Set<String> LANGUAGES =
      Set.of("", "java", "json", "python", "sh", "xml", "yaml");
  private static final Pattern STATEMENT = Pattern.compile("\\);\\s*(//.*)?$", Pattern.MULTILINE);

  @Test
  void everyBlockOfJavaCompiles() throws IOException {
    List<Block> java =
        blocks().stream()
            .filter(block -> block.language().equals("java") && !block.page().equals(SPARK))
            .toList();

    assertThat(java).hasSizeGreaterThan(50);
    assertThat(Snippets.errorsIn(java)).isEmpty();
  }

  @Test
  void noJavaHidesUnderAnotherLabel() throws IOException {
    assertThat(blocks())
        .filteredOn(
            block ->
                !LANGUAGES.contains(block.language())
                    || (!block.language().equals("java") && STATEMENT.matcher(block.code()).find()))
        .isEmpty();
  }

  @Test
  void aWrongBlockIsReportedByPageAndLine() throws IOException {
    Page page =
        Page.parse(
            "wrong.md",
            """
            ```java
            Tensor right = Tensor.ones(2);
            Tensor wrong = right.flip();
            ```

            - In a list:
              ```java
              Strategy known = undeclared;
              ```
            """);

    assertThat(Snippets.errorsIn(page.blocks()))
        .satisfiesExactly(
            error -> assertThat(error).startsWith("wrong.md:3: ").contains("flip()"),
            error -> assertThat(error).startsWith("wrong.md:8: ").contains("undeclared"));
    assertThatThrownBy(() -> Page.parse("open.md", "Text\n```java\nint x;\n"))
        .hasMessage("open.md:2: this block is never closed");
  }

  private static List<Block> blocks() throws IOException {
    return Page.manual().stream().flatMap(page -> page.blocks().stream()).toList();
  }
}
