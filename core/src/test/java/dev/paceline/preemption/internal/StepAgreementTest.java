package dev.paceline.preemption.internal;

import static dev.paceline.preemption.internal.StepAgreement.Action.MEET;
import static dev.paceline.preemption.internal.StepAgreement.Action.PASS;
import static dev.paceline.preemption.internal.StepAgreement.Action.WAIT;
import static org.assertj.core.api.Assertions.assertThat;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.stream.IntStream;
import org.junit.jupiter.api.Test;

/** Workers at any distance from each other, with notices and proposals arriving at any time. */
class StepAgreementTest {
  private static final int STEPS = 12;
  private static final int RUNNING = -1;

  @Test
  void allMeetAtOneStepOrAllFinish() {
    int meetings = 0;
    for (int seed = 0; seed < 2000; seed++) {
      int[] ends = new Job(new Random(seed), false).run();

      assertThat(ends).as("seed %d", seed).doesNotContain(RUNNING).containsOnly(ends[0]);
      meetings += ends[0] < STEPS ? 1 : 0;
    }
    assertThat(meetings).isBetween(200, 1800);
  }

  @Test
  void workersWhoseStepsHoldACollectiveMeetWithinOneStepOfTheFirstProposal() {
    int delayed = 0;
    for (int seed = 0; seed < 2000; seed++) {
      Job job = new Job(new Random(seed), true);
      int[] ends = job.run();

      assertThat(ends).as("seed %d", seed).doesNotContain(RUNNING).containsOnly(ends[0]);
      long delay = ends[0] - job.firstProposal;
      assertThat(delay).as("seed %d", seed).isLessThanOrEqualTo(1);
      delayed += delay == 1 ? 1 : 0;
    }
    assertThat(delayed).isGreaterThan(200);
  }

  @Test
  void aWorkerWaitsAtItsOwnProposalEvenIfItKnowsOfALaterOne() {
    StepAgreement worker = new StepAgreement(0, 3);
    worker.propose();

    worker.heard(1, 1);
    assertThat(worker.atBoundary()).isEqualTo(WAIT);

    worker.heard(2, 1);
    assertThat(worker.atBoundary()).isEqualTo(PASS);
    assertThat(worker.atBoundary()).isEqualTo(MEET);
  }

  @Test
  void nobodyIsWaitedForOnceAWorkerHasFinished() {
    StepAgreement worker = new StepAgreement(0, 3);
    worker.propose();

    worker.heard(1, StepAgreement.NEVER);

    assertThat(worker.atBoundary()).isEqualTo(PASS);
  }

  private static final class Job {
    private record Message(int to, int from, long proposal) {}

    private final Random random;
    private final List<StepAgreement> workers;
    private final List<Message> inFlight = new ArrayList<>();
    private final int[] steps;
    private final int[] ends;
    private final boolean[] published;
    private final boolean hasCollectives;
    private long firstProposal = StepAgreement.NEVER;

    Job(Random random, boolean hasCollectives) {
      int size = 1 + random.nextInt(4);
      this.random = random;
      this.hasCollectives = hasCollectives;
      workers = IntStream.range(0, size).mapToObj(rank -> new StepAgreement(rank, size)).toList();
      steps = new int[size];
      ends = new int[size];
      published = new boolean[size];
      Arrays.fill(ends, RUNNING);
    }

    int[] run() {
      for (int event = 0; event < 2000; event++) {
        int rank = random.nextInt(workers.size());
        if (random.nextBoolean() && !inFlight.isEmpty()) {
          Message message = inFlight.remove(random.nextInt(inFlight.size()));
          workers.get(message.to()).heard(message.from(), message.proposal());
          publish(message.to());
        } else if (ends[rank] == RUNNING && !isInACollective(rank)) {
          advance(rank, workers.get(rank));
        }
      }
      return ends;
    }

    /** A step with a collective ends only once all have begun it. */
    private boolean isInACollective(int rank) {
      return hasCollectives && Arrays.stream(steps).anyMatch(begun -> begun < steps[rank]);
    }

    private void advance(int rank, StepAgreement worker) {
      if (steps[rank] == STEPS) {
        worker.finish();
        publish(rank);
        ends[rank] = STEPS;
        return;
      }
      if (random.nextInt(25) == 0 && worker.propose()) {
        publish(rank);
      }
      switch (worker.atBoundary()) {
        case PASS -> steps[rank]++;
        case MEET -> ends[rank] = steps[rank];
        case WAIT -> {}
      }
    }

    private void publish(int from) {
      firstProposal = Math.min(firstProposal, workers.get(from).proposal());
      for (int to = 0; to < workers.size() && !published[from]; to++) {
        inFlight.add(new Message(to, from, workers.get(from).proposal()));
      }
      published[from] = true;
    }
  }
}
