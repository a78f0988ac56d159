package dev.paceline.cli.docs;

import static org.assertj.core.api.Assertions.assertThat;

import dev.paceline.cli.docs.Page.Link;
import java.io.IOException;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class DocsLinksTest {
  @Test
  void everyRelativeLinkAndAnchorResolves() throws IOException {
    List<Page> pages = new ArrayList<>(Page.manual());
    pages.add(Page.read("bench/peers/README.md"));
    pages.add(Page.read("examples/data/fashion-mnist-sample/README.md"));

    assertThat(pages.stream().flatMap(DocsLinksTest::brokenLinks)).isEmpty();
  }

  @Test
  void theReadmeLinksEveryPage() throws IOException {
    List<Page> pages = Page.manual();

    assertThat(pages.getFirst().links().stream().map(Link::target))
        .containsAll(pages.stream().skip(1).map(Page::name).toList());
  }

  @Test
  void aBrokenLinkIsReportedByPageAndLine() {
    Page page =
        Page.parse(
            "docs/wrong.md",
            """
            # A `good` heading
            [fine](#a-good-heading), [fine](../README.md#limits), [no file](nowhere.md)
            [no heading](../README.md#nowhere), [not here](#limits), `[code](nowhere.md)`
            """);

    assertThat(brokenLinks(page))
        .containsExactly(
            "docs/wrong.md:2: nowhere.md",
            "docs/wrong.md:3: ../README.md#nowhere",
            "docs/wrong.md:3: #limits");
  }

  private static Stream<String> brokenLinks(Page page) {
    return page.links().stream()
        .filter(link -> !resolves(page, URI.create(link.target())))
        .map(link -> page.name() + ":" + link.line() + ": " + link.target());
  }

  private static boolean resolves(Page page, URI link) {
    if (link.isAbsolute()) {
      return true;
    }
    if (link.getPath().isEmpty()) {
      return page.anchors().contains(link.getFragment());
    }
    Path file = Page.ROOT.resolve(page.name()).resolveSibling(link.getPath());
    return Files.exists(file)
        && (link.getFragment() == null
            || Page.read(file.toString()).anchors().contains(link.getFragment()));
  }
}
