package dev.paceline.train.internal;

import dev.paceline.checkpoint.AppliedSteps;
import dev.paceline.checkpoint.Checkpoint;
import dev.paceline.checkpoint.CheckpointManager;
import dev.paceline.checkpoint.Checkpointable;
import dev.paceline.checkpoint.Restored;
import dev.paceline.checkpoint.SavePoint;
import dev.paceline.checkpoint.internal.Keeper;
import dev.paceline.checkpoint.internal.Scope;
import dev.paceline.error.DataLossException;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.UnavailableException;
import dev.paceline.storage.Storage;
import dev.paceline.train.Evaluation;
import java.net.URI;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * One trainer's checkpoints. Each holds all of the strategy's variables, and its step counts the
 * steps of all of the trainer's fits.
 */
public final class Checkpoints implements Saver {
  private static final Logger LOG = LoggerFactory.getLogger(Checkpoints.class);

  /** State of the user's own. */
  public record Tracked(Supplier<String> save, Consumer<String> restore) {}

  private final CheckpointManager manager;
  private final Keeper keeper;
  private final Backend backend;
  private final Map<String, Tracked> tracked;

  /** The checkpoint that the users' state came from, if one did. */
  private @Nullable URI stateSource;

  private boolean hasLed;

  /** The fits as the save under way has copied them. */
  private List<FitRecord> copied = List.of();

  private long stepsOfEarlierFits;

  /** A recovery may go back no further: fits that have returned would lose steps. */
  private long floor;

  Checkpoints(
      CheckpointManager.Builder settings,
      Map<String, Tracked> tracked,
      Checkpointable strategy,
      Backend backend) {
    this.manager = settings.open(strategy);
    this.keeper = Keeper.INSIDE.of(strategy);
    this.backend = backend;
    this.tracked = tracked;
    manager.track(Scope.STATE_KEY, backend.scope()::prefix, _ -> {});
    manager.track(Stored.FITS_KEY, () -> Stored.text(copied), _ -> {});
    tracked.forEach((name, state) -> manager.track(name, state.save(), state.restore()));
  }

  /** Loads this trainer's part of the newest checkpoint, if there is one. */
  boolean resume() {
    Stored stored = newest().orElse(null);
    if (stored == null) {
      return false;
    }
    Scope scope = backend.scope();
    backend.declareBest(stored.keptWeights(scope));
    keeper.decide(
        () -> {
          stored
              .plan(scope, AppliedSteps.NONE)
              .checkFits(keeper.variables(), _ -> false, List.of());
          return true;
        });
    backend.load(stored);
    backend.adopt(stored.fits());
    restored(stored);
    return true;
  }

  /** Living servers are ahead of any checkpoint, so only the user's state comes from one. */
  void takeOver(List<FitRecord> living) {
    List<FitRecord> saved = newest().map(Stored::fits).orElse(List.of());
    if (!living.isEmpty() && !living.equals(saved)) {
      saveNow(null);
    }
  }

  /** Waits for a lost server, and takes all servers back to the newest checkpoint's step. */
  long recover(UnavailableException loss) {
    Stored stored = newest().orElseThrow(() -> loss);
    if (!keeper.variables().stream()
        .map(Keeper.Declared::name)
        .allMatch(stored.variables()::contains)) {
      // Variables made since then have no value to go back to. A new run makes them again.
      throw loss;
    }
    if (steps(stored.fits()) < floor) {
      throw new DataLossException(
          "a server was lost, and the newest whole checkpoint has %d steps where at least %d were saved; run the program again to resume from it"
              .formatted(steps(stored.fits()), floor),
          loss);
    }
    keeper.load(stored.planForAll());
    restored(stored);
    return steps(stored.fits());
  }

  /** Readies the next fit, whose validations will have these metrics. */
  void prepare(List<FitRecord> earlier, List<String> metrics) {
    Map<String, Double> none = new HashMap<>();
    metrics.forEach(name -> none.put(name, Double.NaN));
    var _ = manager.wouldBeBest(none);
    stepsOfEarlierFits = steps(earlier);
  }

  /** After a failed fit, so that the strategy does not close under the save. */
  void finishSaving(RuntimeException failure) {
    try {
      manager.await();
    } catch (RuntimeException e) {
      failure.addSuppressed(e);
    }
  }

  String folder() {
    return Storage.describe(manager.folder());
  }

  @Override
  public void begun() {
    if (backend.hasServers()) {
      // So that there is always a checkpoint of this fit's variables to recover from.
      saveNow(null);
    }
  }

  /** Callbacks ran on the chief alone, so its successor takes their state from a checkpoint. */
  @Override
  public void beforeCallbacks() {
    if (hasLed || tracked.isEmpty()) {
      return;
    }
    hasLed = true;
    List<URI> saved = Checkpoint.list(manager.folder());
    if (!saved.isEmpty() && !saved.getLast().equals(stateSource)) {
      Map<String, String> texts =
          Checkpoint.latest(manager.folder()).map(Checkpoint::state).orElse(Map.of());
      tracked.forEach(
          (name, state) -> Optional.ofNullable(texts.get(name)).ifPresent(state.restore()));
    }
  }

  @Override
  public void stepApplied(long steps) {
    manager.saveIfDue(stepsOfEarlierFits + steps, applied -> describe(applied, Map.of()));
  }

  @Override
  public void validated(long steps, Evaluation evaluation) {
    Map<String, Double> metrics = metrics(evaluation);
    keeper.onWriter(
        () ->
            manager.wouldBeBest(metrics)
                ? manager.save(applied -> describe(applied, metrics))
                : manager.saveIfDue(
                    stepsOfEarlierFits + steps, applied -> describe(applied, metrics)));
  }

  @Override
  public void saveNow(@Nullable Evaluation ofTheseWeights) {
    Map<String, Double> metrics = ofTheseWeights == null ? Map.of() : metrics(ofTheseWeights);
    keeper.onWriter(
        () -> manager.save(applied -> describe(applied, metrics)) && manager.await().isPresent());
    floor = steps(copied);
  }

  private SavePoint describe(AppliedSteps applied, Map<String, Double> metrics) {
    beforeCallbacks();
    Backend.Position position = backend.positionOf(applied);
    copied = position.fits();
    return new SavePoint(steps(copied), position.applied(), metrics);
  }

  private Optional<Stored> newest() {
    Optional<Restored> newest = manager.restoreState();
    stateSource = newest.map(Restored::location).orElse(null);
    return newest.map(found -> keeper.decide(() -> own(found)));
  }

  private Stored own(Restored found) {
    Stored stored = Stored.of(Checkpoint.open(found.location()));
    if (!stored.prefix().equals(backend.scope().prefix())) {
      throw new FailedPreconditionException(
          folder()
              + " holds the checkpoints of another of the program's trainers: give each its own folder, and first use them in the same order on every run");
    }
    return stored;
  }

  private static void restored(Stored stored) {
    LOG.info("Restored step {} from {}", steps(stored.fits()), Storage.describe(stored.location()));
  }

  private static long steps(List<FitRecord> fits) {
    return fits.stream().mapToLong(FitRecord::steps).sum();
  }

  private static Map<String, Double> metrics(Evaluation evaluation) {
    Map<String, Double> metrics = new HashMap<>(evaluation.metrics());
    metrics.put(Evaluation.LOSS, evaluation.loss());
    return metrics;
  }
}
