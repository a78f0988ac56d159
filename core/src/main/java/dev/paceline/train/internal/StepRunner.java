package dev.paceline.train.internal;

import dev.paceline.data.Batch;
import dev.paceline.error.NonFiniteException;
import dev.paceline.tensor.Tensor;
import dev.paceline.tensor.internal.Combine;
import dev.paceline.tensor.internal.Kernels;
import dev.paceline.tensor.internal.TensorMemory;
import dev.paceline.train.LossSum;
import dev.paceline.train.StateUpdate;
import dev.paceline.train.StepContext;
import dev.paceline.train.internal.Replica.Reduction;
import java.lang.foreign.MemorySegment;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/** Computes one step's gradients on a replica, in micro-batches if need be. Not thread-safe. */
public final class StepRunner {
  private final Replica replica;
  private final Layout layout;
  private final Recipe recipe;
  private final Set<String> trainable;

  /** Where gradients are added up or scaled; a plain step lends the replica's and needs none. */
  private final Map<String, MemorySegment> scratch = new TreeMap<>();

  private final Map<String, Tensor> scratchViews = new TreeMap<>();

  public StepRunner(Replica replica, Layout layout, Recipe recipe) {
    this.replica = replica;
    this.layout = layout;
    this.recipe = recipe;
    this.trainable = Set.copyOf(recipe.optimizers().keySet());
  }

  /**
   * Returns the gradients of the loss's sum over one worker's part of a step's batch: zeros if the
   * part is empty. The caller adds up the parts, divides, clips and checks.
   */
  public Pass sum(Batch batch, long step, int part) {
    if (fitsOnePass(batch)) {
      return replica.train(batch, context(step, part, 0), Reduction.SUM);
    }
    trainable.forEach(name -> scratchFor(name).fill((byte) 0));
    LossSum loss = LossSum.ZERO;
    Map<String, StateUpdate> state = new TreeMap<>();
    for (int from = 0, to; from < batch.size(); from = to) {
      to = from + Math.min(recipe.microBatchSize(), batch.size() - from);
      Pass pass = replica.train(batch.slice(from, to), context(step, part, from), Reduction.SUM);
      loss = loss.plus(pass.loss());
      pass.state().forEach((name, update) -> state.merge(name, update, StateUpdate::andThen));
      pass.gradients().forEach(this::accumulate);
    }
    return new Pass(loss, scratchViews, state);
  }

  /**
   * Returns the clipped gradients of the mean loss over a step's whole batch. They mean nothing if
   * the loss's denominator is zero, and may not be finite.
   */
  public Pass mean(Batch batch, long step) {
    Pass pass;
    double factor = 1;
    if (fitsOnePass(batch)) {
      pass = replica.train(batch, context(step, 0, 0), Reduction.MEAN);
    } else {
      pass = sum(batch, step, 0);
      factor = 1 / pass.loss().denominator();
    }
    if (pass.loss().denominator() == 0) {
      return pass;
    }
    if (recipe.clips()) {
      factor *= recipe.clipFactor(factor * norm(pass.gradients(), step));
    }
    return factor == 1 ? pass : scaled(pass, factor);
  }

  /** Returns the error for a step, counted from 0, whose change to a weight is not finite. */
  public static NonFiniteException nonFinite(long step, String name, @Nullable Throwable cause) {
    return new NonFiniteException(
        "step %d was not applied: its update of '%s' holds NaN or infinity"
            .formatted(step + 1, name),
        cause);
  }

  private boolean fitsOnePass(Batch batch) {
    return batch.size() > 0 && batch.size() <= recipe.microBatchSize();
  }

  private StepContext context(long step, int part, int firstExample) {
    long seed = Recipe.deriveSeed(Recipe.deriveSeed(recipe.seed(), step), part);
    return new StepContext(Recipe.deriveSeed(seed, firstExample), trainable);
  }

  private void accumulate(String name, Tensor gradient) {
    MemorySegment total = scratchFor(name);
    Kernels.combine(Combine.ADD, gradient.dtype(), total, TensorMemory.bytes(gradient), total);
  }

  private static double norm(Map<String, Tensor> gradients, long step) {
    double squares = 0;
    for (var entry : gradients.entrySet()) {
      Tensor gradient = entry.getValue();
      squares += Kernels.sumOfSquares(gradient.dtype(), TensorMemory.bytes(gradient));
      // Name the culprit now: scaling by this norm would spoil all the others too.
      if (!Double.isFinite(squares)) {
        throw nonFinite(step, entry.getKey(), null);
      }
    }
    return Math.sqrt(squares);
  }

  private Pass scaled(Pass pass, double factor) {
    for (var entry : pass.gradients().entrySet()) {
      Tensor gradient = entry.getValue();
      MemorySegment out = scratchFor(entry.getKey());
      Kernels.scale(gradient.dtype(), TensorMemory.bytes(gradient), factor, out);
    }
    return new Pass(pass.loss(), scratchViews, pass.state());
  }

  private MemorySegment scratchFor(String name) {
    return scratch.computeIfAbsent(name, this::allocate);
  }

  private MemorySegment allocate(String name) {
    Layout.Spec spec = layout.spec(name);
    MemorySegment memory = TensorMemory.allocateNative(spec.byteSize());
    scratchViews.put(name, TensorMemory.wrap(spec.dtype(), spec.shape(), memory));
    return memory;
  }
}
