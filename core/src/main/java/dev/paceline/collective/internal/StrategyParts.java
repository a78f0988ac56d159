package dev.paceline.collective.internal;

import dev.paceline.collective.internal.elastic.Engine;
import dev.paceline.internal.Inside;
import dev.paceline.rendezvous.Rendezvous;
import java.util.function.Consumer;
import java.util.function.IntSupplier;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * What higher layers need of a mirrored strategy beyond its API.
 *
 * @param rendezvous null without a cluster
 * @param engine starts the elastic group, if need be
 * @param onClose takes something to release when the strategy closes
 * @param nextTrainer numbers the strategy's trainers from 0
 */
public record StrategyParts(
    @Nullable Rendezvous rendezvous,
    boolean hostsRendezvous,
    Supplier<Engine> engine,
    Consumer<Runnable> onClose,
    IntSupplier nextTrainer) {
  public static final Inside<StrategyParts> INSIDE = new Inside<>();
}
