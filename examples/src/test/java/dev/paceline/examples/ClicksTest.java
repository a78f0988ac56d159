package dev.paceline.examples;

import static org.assertj.core.api.Assertions.assertThat;

import dev.paceline.cluster.TaskId;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

@Tag("long")
class ClicksTest {
  private static final String AUC = "24000 examples, AUC (.*)";

  @Test
  void outlivesAWorkerAndGoesOnTheNextDay(@TempDir Path warm, @TempDir Path cold) {
    String[] firstDay = {warm.toString(), "1"};

    List<String> first = KilledRun.of(() -> Clicks.main(firstDay), TaskId.worker(0));
    List<String> second = Printed.by(() -> Clicks.main(new String[] {warm.toString(), "2"}));
    List<String> alone = Printed.by(() -> Clicks.main(new String[] {cold.toString(), "2"}));

    assertThat(first).anyMatch(line -> line.contains("worker:0 died"));
    assertThat(number(first, AUC)).isGreaterThan(0.7);
    assertThat(number(second, AUC)).isGreaterThan(number(alone, AUC) + 0.02);
    assertThat(number(second, "ad-3 at site-7: (.*)")).isBetween(0.5, 1.0);
  }

  private static double number(List<String> lines, String pattern) {
    List<Double> found = Printed.numbers(lines, pattern);
    assertThat(found).as("%s in %s", pattern, lines).hasSize(1);
    return found.getFirst();
  }
}
