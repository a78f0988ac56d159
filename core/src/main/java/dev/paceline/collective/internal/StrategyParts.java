package dev.paceline.collective.internal;

import dev.paceline.collective.internal.elastic.Engine;
import dev.paceline.rendezvous.Rendezvous;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * What higher layers need of a mirrored strategy beyond its API.
 *
 * @param rendezvous null without a cluster
 * @param engine starts the elastic group, if need be
 */
public record StrategyParts(
    @Nullable Rendezvous rendezvous, boolean hostsRendezvous, Supplier<Engine> engine) {}
