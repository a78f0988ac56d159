package dev.paceline.remote.internal.session;

import dev.paceline.transport.Credentials;
import java.io.Serializable;

/** Lets a strategy's handles, such as its variables, work in the functions of its session. */
public interface Binder extends AutoCloseable {
  /** Turns a shipped handle back into a usable object, and leaves all else alone. */
  Object bind(Object decoded);

  @Override
  default void close() {}

  /** Travels to each task that the session uses. */
  interface Recipe extends Serializable {
    Binder open(Credentials credentials);
  }
}
