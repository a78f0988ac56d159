package dev.paceline.strategy;

/** What each replica does in {@link Strategy#forEachReplica}. */
@FunctionalInterface
public interface ReplicaAction {
  void accept(ReplicaContext replica) throws Exception;
}
