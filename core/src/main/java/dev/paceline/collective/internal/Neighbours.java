package dev.paceline.collective.internal;

import static java.util.Objects.requireNonNull;

import java.util.List;
import org.jspecify.annotations.Nullable;

/** One rank's place in its group, and its links to the ranks that {@link Board#connects}. */
final class Neighbours {
  private final int rank;
  private final @Nullable Link[] byRank;

  Neighbours(int rank, int size, List<Link> links) {
    this.rank = rank;
    this.byRank = new Link[size];
    links.forEach(link -> byRank[link.peer] = link);
  }

  int rank() {
    return rank;
  }

  int size() {
    return byRank.length;
  }

  /** The rank that is {@code distance} further round the ring; behind, if that is negative. */
  int rankAhead(int distance) {
    return Math.floorMod(rank + distance, byRank.length);
  }

  /** The link to {@link #rankAhead}. */
  Link ahead(int distance) {
    return requireNonNull(byRank[rankAhead(distance)]);
  }
}
