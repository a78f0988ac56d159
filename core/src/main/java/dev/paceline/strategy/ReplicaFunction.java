package dev.paceline.strategy;

import org.jspecify.annotations.Nullable;

/**
 * What each replica computes in {@link Strategy#run}.
 *
 * @param <T> the type of one replica's result
 */
@FunctionalInterface
public interface ReplicaFunction<T extends @Nullable Object> {
  T apply(ReplicaContext replica) throws Exception;
}
