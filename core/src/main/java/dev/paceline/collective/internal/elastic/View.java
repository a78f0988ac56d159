package dev.paceline.collective.internal.elastic;

import dev.paceline.collective.internal.Member;
import java.util.List;
import java.util.Optional;

/**
 * The job as the rendezvous had it at one revision.
 *
 * @param latestRevision when {@code latest} was written, for replacing it by compare-and-set
 * @param ballots one for each live worker
 * @param finishedRuns how many runs' outcomes a worker published as it left
 */
record View(
    long revision, Generation latest, long latestRevision, List<Ballot> ballots, int finishedRuns) {
  Optional<Ballot> ballotOf(Member member) {
    return ballots.stream().filter(ballot -> ballot.member().equals(member)).findFirst();
  }

  /** The ballots that ask for a seat in the next generation. */
  List<Ballot> candidates() {
    return ballots.stream().filter(ballot -> ballot.after() == latest.number()).toList();
  }

  /** The live members of the latest generation that have not given it up. */
  List<Member> busy() {
    return ballots.stream()
        .filter(ballot -> ballot.after() < latest.number() && isSeated(ballot))
        .map(Ballot::member)
        .toList();
  }

  boolean isSeated(Ballot ballot) {
    return latest.rankOf(ballot.member()) >= 0;
  }

  boolean isHealthy() {
    return busy().size() == latest.seats().size();
  }
}
