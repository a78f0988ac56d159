package dev.paceline.remote;

import java.io.Serializable;
import org.jspecify.annotations.Nullable;

/** A function of one remote value. It travels like a {@link RemoteSupplier}. */
@FunctionalInterface
public interface RemoteFunction<A extends @Nullable Object, R extends @Nullable Object>
    extends Serializable {
  /** Computes the result. Whatever it throws reaches the caller as the cause of a failure. */
  R apply(A input) throws Exception;
}
