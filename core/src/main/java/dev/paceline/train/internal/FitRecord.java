package dev.paceline.train.internal;

import dev.paceline.tensor.Tensor;
import dev.paceline.train.FitResult;
import java.io.Serializable;
import java.nio.LongBuffer;

/**
 * Where one fit stands: all that another process needs besides the variables and which steps are
 * applied.
 */
public record FitRecord(
    FitIdentity identity, long steps, long examples, Progress progress, Stage stage)
    implements Serializable {
  private static final int FIELDS = FitIdentity.FIELDS + Progress.FIELDS + 1;

  public enum Stage {
    OPEN,
    ENDED,
    /** The last weights have changed places with the best, and change back if the fit goes on. */
    ENDED_ON_BEST
  }

  static FitRecord begin(FitIdentity identity) {
    return new FitRecord(identity, 0, 0, Progress.START, Stage.OPEN);
  }

  /** Zeros of the type and shape that {@link #toTensor} gives. */
  public static Tensor blankTensor() {
    return Tensor.of(new long[FIELDS]);
  }

  /** The inverse of {@link #toTensor}. */
  @SuppressWarnings("EnumOrdinal") // Read back by the same build, within one job.
  public static FitRecord of(Tensor encoded, long steps, long examples) {
    LongBuffer in = LongBuffer.wrap(encoded.toLongArray());
    return new FitRecord(
        FitIdentity.read(in), steps, examples, Progress.read(in), Stage.values()[(int) in.get()]);
  }

  /** Leaves out the two counts, which steps add to in variables of their own. */
  @SuppressWarnings("EnumOrdinal")
  public Tensor toTensor() {
    LongBuffer out = LongBuffer.allocate(FIELDS);
    identity.write(out);
    progress.write(out);
    return Tensor.of(out.put(stage.ordinal()).array());
  }

  public FitRecord plus(long moreSteps, long moreExamples) {
    return new FitRecord(identity, steps + moreSteps, examples + moreExamples, progress, stage);
  }

  public FitRecord with(Progress decided) {
    return new FitRecord(identity, steps, examples, decided, stage);
  }

  public FitRecord with(Stage next) {
    return new FitRecord(identity, steps, examples, progress, next);
  }

  FitRecord with(FitIdentity checked) {
    return new FitRecord(checked, steps, examples, progress, stage);
  }

  /** Whether a fit of this plan has steps still to take. */
  public boolean goesOnUnder(FitPlan plan) {
    return steps < plan.steps() && !progress.isStopped();
  }

  /** Whether a fit of this plan has nothing at all left to do. */
  boolean isOverUnder(FitPlan plan) {
    return stage != Stage.OPEN && !goesOnUnder(plan);
  }

  /** This record as the fit ends. */
  public FitRecord ended(FitPlan plan) {
    boolean goesBack = plan.keepsBest() && progress.bestStep() > 0 && progress.bestStep() != steps;
    return with(goesBack ? Stage.ENDED_ON_BEST : Stage.ENDED);
  }

  /** How many of the fit's steps the weights hold. */
  long stepOfWeights() {
    return stage == Stage.ENDED_ON_BEST ? progress.bestStep() : steps;
  }

  FitResult result() {
    return progress.result(steps, examples);
  }
}
