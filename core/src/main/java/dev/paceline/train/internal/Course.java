package dev.paceline.train.internal;

import dev.paceline.checkpoint.CheckpointManager;
import dev.paceline.checkpoint.Checkpointable;
import dev.paceline.checkpoint.WarmStart;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.error.UnavailableException;
import dev.paceline.monitor.internal.Recorder;
import dev.paceline.train.Evaluation;
import dev.paceline.train.FitResult;
import dev.paceline.train.Weights;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.IntFunction;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * Takes one trainer through its fits, however often its program runs. The weights come from living
 * servers, else from a checkpoint, else from a warm start. A fit that has ended returns its
 * recorded result, and the newest goes on from where it stands.
 */
public final class Course implements Role {
  private static final Logger LOG = LoggerFactory.getLogger(Course.class);

  /** Of one call. Servers that die again and again before the next save make no progress. */
  private static final int MAX_RECOVERIES_IN_PLACE = 10;

  private final Backend backend;
  private final Layout layout;
  private final Recorder recorder;
  private final @Nullable Checkpoints checkpoints;
  private int begun;
  private boolean isBusy;

  /** Where the weights are kept, and where they may come from. */
  public record Settings(
      CheckpointManager.@Nullable Builder checkpoints,
      Map<String, Checkpoints.Tracked> tracked,
      @Nullable WarmStart warmStart) {}

  public Course(Checkpointable strategy, Backend backend, Layout layout, Settings settings) {
    this.backend = backend;
    this.layout = layout;
    this.recorder = Recorder.of(strategy.monitor());
    this.checkpoints =
        settings.checkpoints() == null
            ? null
            : new Checkpoints(settings.checkpoints(), settings.tracked(), strategy, backend);
    Optional<List<FitRecord>> living = backend.history();
    if (living.isPresent()) {
      if (checkpoints != null) {
        checkpoints.takeOver(living.get());
      }
    } else if (checkpoints == null || !checkpoints.resume()) {
      if (settings.warmStart() != null) {
        backend.scope().load(settings.warmStart(), strategy);
      }
      backend.adopt(List.of());
    }
  }

  @Override
  public FitResult fit(IntFunction<FitPlan> planner) {
    if (isBusy) {
      throw new FailedPreconditionException("a callback cannot start another fit");
    }
    // A fit that failed before it left any record does not count.
    FitPlan plan = planner.apply(Math.min(begun, recovering(this::history).size()));
    FitIdentity identity = FitIdentity.of(plan, layout);
    return recovering(() -> fit(plan, identity)).result();
  }

  @Override
  public Evaluation evaluate(EvaluationPlan plan) {
    return recovering(() -> backend.evaluate(plan));
  }

  @Override
  public Weights weights() {
    return recovering(backend::weights);
  }

  private FitRecord fit(FitPlan plan, FitIdentity identity) {
    List<FitRecord> history = history();
    int ordinal = plan.ordinal();
    boolean isNew = ordinal == history.size();
    boolean isNewest = ordinal >= history.size() - 1;
    FitRecord from = isNew ? FitRecord.begin(identity) : history.get(ordinal);
    checkResumable(plan, identity, from, isNewest);
    if (checkpoints != null) {
      checkpoints.prepare(history.subList(0, ordinal), plan.metricNames());
    }
    begun = ordinal + 1;
    long earlierSteps = history.stream().limit(ordinal).mapToLong(FitRecord::steps).sum();
    recorder.fitBegan(earlierSteps, from.steps(), plan.steps());
    if (!isNewest || from.isOverUnder(plan)) {
      return from;
    }
    if (checkpoints == null) {
      return backend.fit(plan, from.with(identity), Saver.NONE);
    }
    try {
      return backend.fit(plan, from.with(identity), checkpoints);
    } catch (RuntimeException e) {
      checkpoints.finishSaving(e);
      throw e;
    }
  }

  private void checkResumable(FitPlan plan, FitIdentity now, FitRecord was, boolean isNewest) {
    List<String> changes = now.changesSince(was.identity(), was.progress().bestStep() > 0);
    if (changes.isEmpty()
        && !isNewest
        && was.stage() != FitRecord.Stage.OPEN
        && was.goesOnUnder(plan)) {
      changes = List.of("it had " + was.steps() + " steps, and a later fit has built on them");
    }
    if (!changes.isEmpty()) {
      throw new FailedPreconditionException(
          "cannot resume fit %d %s: %s. To train on from its weights, use warmStart and a new folder"
              .formatted(
                  plan.ordinal() + 1,
                  checkpoints == null ? "on the living servers" : "of " + checkpoints.folder(),
                  String.join("; ", changes)));
    }
  }

  private List<FitRecord> history() {
    return backend.history().orElseThrow();
  }

  /** What a callback asks for fails with its fit, which then recovers. */
  private <R> R recovering(Supplier<R> call) {
    if (isBusy) {
      return call.get();
    }
    isBusy = true;
    try {
      return checkpoints == null || !backend.hasServers()
          ? call.get()
          : recovering(call, checkpoints);
    } finally {
      isBusy = false;
    }
  }

  private static <R> R recovering(Supplier<R> call, Checkpoints checkpoints) {
    long furthest = -1;
    int inPlace = 0;
    while (true) {
      try {
        return call.get();
      } catch (UnavailableException loss) {
        if (!isOfAServer(loss) || inPlace == MAX_RECOVERIES_IN_PLACE) {
          throw loss;
        }
        long step = recover(loss, checkpoints);
        inPlace = step > furthest ? 1 : inPlace + 1;
        furthest = Math.max(furthest, step);
      }
    }
  }

  /** Servers often die together, so a restore may lose one too. But each try can wait long. */
  private static long recover(UnavailableException loss, Checkpoints checkpoints) {
    LOG.warn("Going back to the last checkpoint: {}", loss.getMessage());
    try {
      return checkpoints.recover(loss);
    } catch (UnavailableException another) {
      if (another == loss || !isOfAServer(another)) {
        throw another;
      }
      LOG.warn("Trying the restore once more: {}", another.getMessage());
      return checkpoints.recover(another);
    }
  }

  private static boolean isOfAServer(UnavailableException error) {
    return error.task().orElse(null) instanceof TaskId task && task.job().equals(TaskId.PS);
  }
}
