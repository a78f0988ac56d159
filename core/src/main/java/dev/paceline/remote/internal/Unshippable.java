package dev.paceline.remote.internal;

/** An object that means nothing in another process. {@link Codec} refuses it with its reason. */
public interface Unshippable {
  /** Why it cannot travel and what to do instead, as a clause without a full stop. */
  String whyNot();
}
