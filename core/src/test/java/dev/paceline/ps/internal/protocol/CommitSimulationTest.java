package dev.paceline.ps.internal.protocol;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.ps.internal.wire.Answer;
import dev.paceline.ps.internal.wire.Answer.State;
import java.util.List;
import java.util.function.Predicate;
import org.junit.jupiter.api.Test;

class CommitSimulationTest {
  private static final int SEEDS = Integer.getInteger("simulation.seeds", 200);

  @Test
  void everyStepIsAppliedOnceAndWholeOrNotAtAll() {
    assertThat(simulate(answers -> Verdict.witness(answers).isPresent())).isGreaterThan(SEEDS);
  }

  @Test
  void finishingAStepThatOnlySomeServersStagedIsCaught() {
    assertThatThrownBy(
            () ->
                simulate(answers -> answers.stream().anyMatch(a -> a.getState() != State.REFUSED)))
        .isInstanceOf(AssertionError.class)
        .hasMessageStartingWith("seed ");
  }

  @Test
  void droppingAStepThatAllServersStagedIsCaught() {
    assertThatThrownBy(
            () ->
                simulate(answers -> answers.stream().anyMatch(a -> a.getState() == State.APPLIED)))
        .isInstanceOf(AssertionError.class)
        .hasMessageStartingWith("seed ");
  }

  private static int simulate(Predicate<List<Answer>> isCommitted) {
    int faults = 0;
    for (int seed = 0; seed < SEEDS; seed++) {
      try {
        faults += new CommitSimulation(seed, isCommitted).run();
      } catch (AssertionError | RuntimeException e) {
        throw new AssertionError("seed " + seed + ": " + e.getMessage(), e);
      }
    }
    return faults;
  }
}
