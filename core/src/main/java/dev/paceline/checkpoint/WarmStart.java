package dev.paceline.checkpoint;

import dev.paceline.checkpoint.internal.Archive;
import dev.paceline.checkpoint.internal.Keeper;
import dev.paceline.checkpoint.internal.LoadPlan;
import dev.paceline.checkpoint.internal.RunFolder;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.NotFoundException;
import dev.paceline.storage.Storage;
import java.net.URI;
import java.nio.file.Path;
import java.util.List;
import java.util.Optional;
import java.util.function.Predicate;
import java.util.function.UnaryOperator;

/**
 * Loads variables by name from another run or from pretrained weights, and nothing else: no step,
 * no applied steps and no users' state. Each method returns a changed copy.
 *
 * {@snippet :
 * WarmStart.from(Path.of("yesterday")).only(name -> name.startsWith("encoder/")).loadInto(strategy);
 * }
 */
public final class WarmStart {
  private final URI source;
  private final Predicate<String> wanted;
  private final UnaryOperator<String> storedName;
  private final boolean withOptimizerState;

  private WarmStart(
      URI source,
      Predicate<String> wanted,
      UnaryOperator<String> storedName,
      boolean withOptimizerState) {
    this.source = source;
    this.wanted = wanted;
    this.storedName = storedName;
    this.withOptimizerState = withOptimizerState;
  }

  /**
   * Takes every variable, with its optimizer state if the source has any.
   *
   * @param source a run's folder, whose newest whole checkpoint is used; one checkpoint; or a file
   *     whose name ends in {@code .safetensors}. Every task that holds variables reads it
   */
  public static WarmStart from(URI source) {
    return new WarmStart(source, _ -> true, UnaryOperator.identity(), true);
  }

  /** Starts from a local folder or file. */
  public static WarmStart from(Path source) {
    return from(source.toUri());
  }

  /** Leaves alone the program's variables whose names fail this test, or an earlier one. */
  public WarmStart only(Predicate<String> names) {
    return new WarmStart(source, wanted.and(names), storedName, withOptimizerState);
  }

  /** Says what the source calls each of the program's variables. */
  public WarmStart storedAs(UnaryOperator<String> name) {
    return new WarmStart(source, wanted, name, withOptimizerState);
  }

  /** Lets the optimizers of the loaded variables, and their schedules, start afresh. */
  public WarmStart weightsOnly() {
    return new WarmStart(source, wanted, storedName, false);
  }

  /**
   * Loads the chosen variables, which must exist by now. Every mirrored worker calls it. Under
   * parameter servers it cancels the closures that have not ended.
   *
   * @throws NotFoundException if the source holds no checkpoint
   * @throws FailedPreconditionException listing each chosen variable that the source lacks or has
   *     with another type or shape, or if none is chosen; nothing has changed then
   */
  public void loadInto(Checkpointable strategy) {
    Keeper keeper = strategy.keeper();
    URI found =
        keeper.decide(
            () -> {
              List<Keeper.Declared> variables = keeper.variables();
              if (variables.stream().map(Keeper.Declared::name).noneMatch(wanted)) {
                throw new FailedPreconditionException(
                    "the warm start chooses none of the program's %d variables"
                        .formatted(variables.size()));
              }
              URI whole = find();
              plan(whole).checkFits(variables, _ -> false, List.of());
              return whole;
            });
    keeper.load(plan(found));
  }

  private URI find() {
    if (Archive.isPlainFile(source)) {
      return source;
    }
    if (RunFolder.isCheckpoint(source)) {
      Checkpoint.open(source).verify();
      return source;
    }
    return Checkpoint.latest(source)
        .orElseThrow(() -> new NotFoundException(Storage.describe(source) + " holds no checkpoint"))
        .location();
  }

  private LoadPlan plan(URI found) {
    return new LoadPlan(
        found, name -> Optional.of(name).filter(wanted).map(storedName), withOptimizerState, null);
  }
}
