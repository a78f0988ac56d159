package dev.paceline.examples;

import static org.assertj.core.api.Assertions.assertThat;

import java.util.List;
import org.junit.jupiter.api.Test;

class ConvNetTest {
  @Test
  void learnsInOneEpochOfTheSample() {
    List<String> lines =
        Printed.by(() -> ConvNet.main(new String[] {"data/fashion-mnist-sample", "1"}));

    assertThat(lines).singleElement().asString().matches("step 64: accuracy 0.[78]\\d+");
  }
}
