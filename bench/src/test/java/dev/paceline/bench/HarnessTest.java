package dev.paceline.bench;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatExceptionOfType;

import dev.paceline.error.InvalidArgumentException;
import java.time.Duration;
import java.util.concurrent.atomic.AtomicInteger;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class HarnessTest {
  @Test
  void theWarmUpIsNotCountedAndTheAgreementEndsEachPhase() {
    AtomicInteger rounds = new AtomicInteger();

    double rate =
        Harness.rate(
            Duration.ofHours(1),
            Duration.ofHours(1),
            () -> rounds.incrementAndGet() <= 3 ? 1000 : 0,
            _ -> rounds.get() % 3 != 0);

    assertThat(rounds).hasValue(6);
    assertThat(rate).isZero();
  }

  @Test
  void aTimeIsTheUsualOneUnlessGiven() {
    assertThat(Harness.parseSeconds("BENCH_SECONDS", null, 5)).hasSeconds(5);
    assertThat(Harness.parseSeconds("BENCH_SECONDS", "0.5", 5)).hasMillis(500);
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "soon", "0", "-1", "NaN", "1e9"})
  void aBadBudgetIsRefused(String text) {
    assertThatExceptionOfType(InvalidArgumentException.class)
        .isThrownBy(() -> Harness.parseSeconds("BENCH_SECONDS", text, 5))
        .withMessageContaining("BENCH_SECONDS");
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "256", "0,128", "256,128,64", "99999,1"})
  void badWidthsAreRefused(String text) {
    assertThatExceptionOfType(InvalidArgumentException.class)
        .isThrownBy(() -> Mlp.parseHidden(text))
        .withMessageContaining("BENCH_HIDDEN");
  }

  @Test
  void anUnknownWorkloadListsTheKnownOnes() {
    assertThatExceptionOfType(InvalidArgumentException.class)
        .isThrownBy(() -> Bench.main("allredcue"))
        .withMessageContaining("allreduce");
  }
}
