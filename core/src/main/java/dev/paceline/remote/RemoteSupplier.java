package dev.paceline.remote;

import java.io.Serializable;
import org.jspecify.annotations.Nullable;

/**
 * A function that runs in another process and returns a value. Write it as a lambda.
 *
 * <p>What it captures is copied when it is handed over, and its result is copied back. Both may
 * hold tensors, variables, records, collections, {@code Optional}, {@code Path} and anything {@link
 * Serializable}. Its classes are sent on demand. Static fields are not: each process has its own.
 *
 * @param <T> the type of the result
 */
@FunctionalInterface
public interface RemoteSupplier<T extends @Nullable Object> extends Serializable {
  /** Computes the result. Whatever it throws reaches the caller as the cause of a failure. */
  T get() throws Exception;
}
