package dev.paceline.spark;

import static org.assertj.core.api.Assertions.assertThat;

import dev.paceline.error.FunctionFailedException;
import dev.paceline.error.UnavailableException;
import org.junit.jupiter.api.Test;

class VerdictTest {
  private final Outcome value = new Outcome.Returned("weights");
  private final Outcome failed = new Outcome.Failed(new FunctionFailedException("a bug"));
  private final Outcome lost = new Outcome.Lost(new UnavailableException("a death"));
  private final Verdict verdict = new Verdict(3);

  @Test
  void anErrorOutweighsTheLossThatItCausedAndThatWasHeardOfFirst() {
    verdict.ended(true, lost);
    assertThat(verdict.patience()).isEqualTo(Verdict.AFTER_LOSS);

    verdict.ended(false, failed);
    assertThat(verdict.outcome()).contains(failed);
    assertThat(verdict.patience()).isZero();
  }

  @Test
  void aLossAfterTheChiefHasReturnedCostsNoRetry() {
    verdict.ended(true, value);
    assertThat(verdict.patience()).isEqualTo(Verdict.AFTER_CHIEF);

    verdict.aborted(lost);
    assertThat(verdict.outcome()).contains(value);
    assertThat(verdict.patience()).isZero();
  }

  @Test
  void onlyTheChiefsValueDecidesAndAnErrorStillFailsTheJob() {
    verdict.ended(false, new Outcome.Returned(null));
    assertThat(verdict.outcome()).isEmpty();

    verdict.ended(false, failed);
    verdict.ended(true, value);
    assertThat(verdict.outcome()).contains(failed);
  }
}
