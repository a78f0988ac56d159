package dev.paceline.cli.chaos;

import java.time.Duration;
import java.util.Optional;

/**
 * What to run, and for how long. It ends at whichever of {@code time} and {@code faults} comes
 * first.
 *
 * @param servers 0 for synchronous training
 * @param rendezvous the address of one to use, in place of one in this process
 */
public record Plan(
    int workers,
    int servers,
    Duration time,
    int faults,
    long seed,
    Duration heartbeat,
    Sabotage sabotage,
    Optional<String> rendezvous) {}
