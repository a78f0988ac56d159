package dev.paceline.remote;

import java.io.Serializable;
import org.jspecify.annotations.Nullable;

/** A function of two remote values. It travels like a {@link RemoteSupplier}. */
@FunctionalInterface
public interface RemoteBiFunction<
        A extends @Nullable Object, B extends @Nullable Object, R extends @Nullable Object>
    extends Serializable {
  /** Computes the result. Whatever it throws reaches the caller as the cause of a failure. */
  R apply(A first, B second) throws Exception;
}
