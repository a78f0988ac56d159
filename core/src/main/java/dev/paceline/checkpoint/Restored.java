package dev.paceline.checkpoint;

import java.io.Serializable;
import java.net.URI;
import java.util.List;
import java.util.Map;

/**
 * What a restore did. It is the same on every worker, even one that joins after the checkpoint has
 * been removed.
 *
 * @param location the checkpoint that was loaded
 * @param state all of the users' own state in it, tracked or not
 * @param skipped the newer checkpoints that were damaged or unfinished, newest first
 */
public record Restored(
    URI location, long step, AppliedSteps applied, Map<String, String> state, List<Skipped> skipped)
    implements Serializable {
  /** A checkpoint that could not be used. */
  public record Skipped(URI location, String reason) implements Serializable {}

  /** Copies the collections. */
  public Restored {
    state = Map.copyOf(state);
    skipped = List.copyOf(skipped);
  }
}
