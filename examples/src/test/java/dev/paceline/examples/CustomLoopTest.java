package dev.paceline.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import dev.paceline.cluster.TaskId;
import java.util.List;
import org.junit.jupiter.api.Test;

class CustomLoopTest {
  @Test
  void aRestartedChiefLosesAndRepeatsNothing() {
    List<String> lines = KilledRun.of(() -> CustomLoop.main(new String[0]), TaskId.chief());

    assertThat(Printed.numbers(lines, "starting with (\\d+) steps applied"))
        .satisfiesExactly(
            first -> assertThat(first).isZero(),
            second -> assertThat(second).isBetween(100.0, 200.0));
    assertThat(lines).contains("each example was applied 10 to 10 times");
    assertThat(Printed.numbers(lines, "finished epoch 9: .* \\[(.*), (.*), (.*)]"))
        .satisfiesExactly(
            weight -> assertThat(weight).isCloseTo(2, within(1e-3)),
            weight -> assertThat(weight).isCloseTo(-3, within(1e-3)),
            weight -> assertThat(weight).isCloseTo(0.5, within(1e-3)));
  }
}
