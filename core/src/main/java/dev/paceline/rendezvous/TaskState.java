package dev.paceline.rendezvous;

/** What a {@link CoordinationService} knows of a task, or of its latest process if it restarted. */
public enum TaskState {
  /** It has never joined. */
  NOT_STARTED,
  /** It has joined and is still heard from. */
  ALIVE,
  /** It closed its service. */
  LEFT,
  /** It died, or was silent for too long, without closing its service. */
  LOST,
  /** It reported an error. Its process may still be running. */
  FAILED
}
