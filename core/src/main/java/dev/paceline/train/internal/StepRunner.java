package dev.paceline.train.internal;

import dev.paceline.data.Batch;
import dev.paceline.error.NonFiniteException;
import dev.paceline.tensor.SparseRows;
import dev.paceline.tensor.Tensor;
import dev.paceline.tensor.internal.Combine;
import dev.paceline.tensor.internal.Kernels;
import dev.paceline.tensor.internal.Rows;
import dev.paceline.tensor.internal.TensorMemory;
import dev.paceline.train.LossSum;
import dev.paceline.train.StateUpdate;
import dev.paceline.train.StepContext;
import dev.paceline.train.internal.Replica.Reduction;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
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

  public StepRunner(Replica replica, Layout layout, Recipe recipe) {
    this.replica = replica;
    this.layout = layout;
    this.recipe = recipe;
    this.trainable = Set.copyOf(recipe.optimizers().keySet());
  }

  /**
   * Returns the dense gradients of the loss's sum over one worker's part of a step's batch: zeros
   * if the part is empty. Only those of tables stay sparse. The caller adds up the parts, divides,
   * clips and checks.
   */
  public Pass sum(Batch batch, long step, int part) {
    Pass pass =
        fitsOnePass(batch)
            ? replica.train(batch, context(step, part, 0), Reduction.SUM)
            : inMicroBatches(batch, step, part);
    if (pass.gradients().size() == trainable.size()) {
      return pass;
    }
    Map<String, Tensor> dense = new TreeMap<>(pass.gradients());
    Map<String, SparseRows> ofTables = new TreeMap<>(pass.sparse());
    for (String name : trainable) {
      if (layout.parameters().containsKey(name)) {
        dense.computeIfAbsent(name, this::zeros);
        SparseRows rows = ofTables.remove(name);
        if (rows != null) {
          accumulate(name, rows);
        }
      }
    }
    return new Pass(pass.loss(), dense, ofTables, pass.state());
  }

  /** Scales the {@link #sum} over a step's whole batch so that its mean is clipped. */
  public Pass clipped(Pass sum, long step) {
    double denominator = sum.loss().denominator();
    return recipe.clips() && denominator > 0
        ? scaled(sum, recipe.clipFactor(norm(sum, step) / denominator))
        : sum;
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
      pass = inMicroBatches(batch, step, 0);
      factor = 1 / pass.loss().denominator();
    }
    if (pass.loss().denominator() == 0) {
      return pass;
    }
    if (recipe.clips()) {
      factor *= recipe.clipFactor(factor * norm(pass, step));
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

  /** A gradient stays sparse if it is sparse in every micro-batch. */
  private Pass inMicroBatches(Batch batch, long step, int part) {
    LossSum loss = LossSum.ZERO;
    Map<String, Tensor> dense = new TreeMap<>();
    Map<String, List<SparseRows>> terms = new TreeMap<>();
    Map<String, StateUpdate> state = new TreeMap<>();
    for (int from = 0, to; from < batch.size(); from = to) {
      to = from + Math.min(recipe.microBatchSize(), batch.size() - from);
      Pass pass = replica.train(batch.slice(from, to), context(step, part, from), Reduction.SUM);
      loss = loss.plus(pass.loss());
      pass.state().forEach((name, update) -> state.merge(name, update, StateUpdate::andThen));
      pass.gradients().keySet().forEach(name -> dense.computeIfAbsent(name, this::zeros));
      pass.gradients().forEach(this::accumulate);
      pass.sparse()
          .forEach((name, rows) -> terms.computeIfAbsent(name, _ -> new ArrayList<>()).add(rows));
    }
    Map<String, SparseRows> sparse = new TreeMap<>();
    terms.forEach(
        (name, rows) -> {
          if (dense.containsKey(name)) {
            accumulate(name, SparseRows.sum(rows));
          } else {
            sparse.put(name, SparseRows.sum(rows));
          }
        });
    return new Pass(loss, dense, sparse, state);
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

  private void accumulate(String name, SparseRows rows) {
    Rows.combine(
        Combine.ADD,
        rows.values().dtype(),
        scratchFor(name),
        TensorMemory.bytes(rows.ids()),
        TensorMemory.bytes(rows.values()));
  }

  private static double norm(Pass pass, long step) {
    Map<String, Tensor> gradients = new TreeMap<>(pass.gradients());
    pass.sparse().forEach((name, rows) -> gradients.put(name, rows.values()));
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
    Map<String, Tensor> dense = new TreeMap<>(pass.gradients());
    dense.replaceAll((name, gradient) -> scale(gradient, factor, scratchFor(name)));
    Map<String, SparseRows> sparse = new TreeMap<>(pass.sparse());
    sparse.replaceAll(
        (_, rows) ->
            rows.withValues(
                scale(rows.values(), factor, TensorMemory.allocate(rows.values().byteSize()))));
    return new Pass(pass.loss(), dense, sparse, pass.state());
  }

  private static Tensor scale(Tensor gradient, double factor, MemorySegment out) {
    Kernels.scale(gradient.dtype(), TensorMemory.bytes(gradient), factor, out);
    return TensorMemory.wrap(gradient.dtype(), gradient.shape(), out);
  }

  /** Clears the parameter's scratch memory, and returns a view of it. */
  private Tensor zeros(String name) {
    Layout.Spec spec = layout.spec(name);
    return TensorMemory.wrap(spec.dtype(), spec.shape(), scratchFor(name).fill((byte) 0));
  }

  private MemorySegment scratchFor(String name) {
    return scratch.computeIfAbsent(
        name, _ -> TensorMemory.allocateNative(layout.spec(name).byteSize()));
  }
}
