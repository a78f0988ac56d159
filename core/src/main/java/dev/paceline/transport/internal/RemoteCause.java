package dev.paceline.transport.internal;

import org.jspecify.annotations.Nullable;

/** Stands in for an exception of another process, and prints as that one would. */
final class RemoteCause extends RuntimeException {
  private final String type;

  RemoteCause(String type, String message, StackTraceElement[] stack, @Nullable Throwable cause) {
    super(message, cause);
    this.type = type;
    setStackTrace(stack);
  }

  String type() {
    return type;
  }

  @Override
  @SuppressWarnings("OverrideThrowableToString") // Only here can the class's name be replaced.
  public String toString() {
    return type + ": " + getMessage();
  }
}
