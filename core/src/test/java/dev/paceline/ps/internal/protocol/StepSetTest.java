package dev.paceline.ps.internal.protocol;

import static org.assertj.core.api.Assertions.assertThat;

import dev.paceline.ps.internal.wire.StepName;
import java.util.BitSet;
import java.util.List;
import java.util.stream.IntStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;

class StepSetTest {
  @Property(seed = "1", tries = 200)
  void holdsWhatWasAddedInTheFewestRanges(
      @ForAll List<@IntRange(max = 60) Integer> some,
      @ForAll List<@IntRange(max = 60) Integer> more) {
    StepSet steps = setOf(some);
    steps.addAll(setOf(more).ranges());
    BitSet expected = new BitSet();
    some.forEach(expected::set);
    more.forEach(expected::set);

    assertThat(IntStream.rangeClosed(0, 61).filter(index -> steps.contains(name(index))).toArray())
        .isEqualTo(expected.stream().toArray());
    assertThat(steps.count("s")).isEqualTo(expected.cardinality());
    assertThat(steps.count("other")).isZero();
    assertThat(steps.ranges())
        .hasSize((int) expected.stream().filter(index -> !expected.get(index + 1)).count());
  }

  private static StepSet setOf(List<Integer> indexes) {
    StepSet steps = new StepSet();
    indexes.forEach(index -> steps.add(name(index)));
    return steps;
  }

  private static StepName name(int index) {
    return StepName.newBuilder().setSequence("s").setIndex(index).build();
  }
}
