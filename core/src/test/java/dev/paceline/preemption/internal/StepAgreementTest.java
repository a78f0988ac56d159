package dev.paceline.preemption.internal;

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
      int[] ends = new Job(new Random(seed)).run();

      assertThat(ends).as("seed %d", seed).doesNotContain(RUNNING).containsOnly(ends[0]);
      meetings += ends[0] < STEPS ? 1 : 0;
    }
    assertThat(meetings).isBetween(200, 1800);
  }

  private static final class Job {
    private record Message(int to, int from, long proposal) {}

    private final Random random;
    private final List<StepAgreement> workers;
    private final List<Message> inFlight = new ArrayList<>();
    private final int[] steps;
    private final int[] ends;
    private final boolean[] published;

    Job(Random random) {
      int size = 1 + random.nextInt(4);
      this.random = random;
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
        } else if (ends[rank] == RUNNING) {
          advance(rank, workers.get(rank));
        }
      }
      return ends;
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
      for (int to = 0; to < workers.size() && !published[from]; to++) {
        inFlight.add(new Message(to, from, workers.get(from).proposal()));
      }
      published[from] = true;
    }
  }
}
