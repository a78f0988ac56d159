package dev.paceline.train.internal;

import static java.util.Objects.requireNonNull;

import dev.paceline.strategy.internal.table.LocalTable;
import dev.paceline.strategy.internal.table.TableShard;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.internal.Kernels;
import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;

/**
 * The tables' part in a step of the local strategy. It is staged before the weights change and
 * applied after, so that the step takes effect wholly or not at all.
 */
final class LocalTableUpdates {
  private final Tables tables;
  private final Recipe recipe;
  private final List<TableShard.Prepared> staged = new ArrayList<>();

  LocalTableUpdates(Tables tables, Recipe recipe) {
    this.tables = tables;
    this.recipe = recipe;
  }

  /** Takes the gradients of the loss's sum. */
  void stage(Pass pass, long step) {
    double denominator = pass.loss().denominator();
    if (denominator == 0) {
      return;
    }
    pass.sparse()
        .forEach(
            (name, rows) -> {
              MemorySegment mean = TensorMemory.allocate(rows.values().byteSize());
              Kernels.scale(
                  DType.FLOAT32, TensorMemory.bytes(rows.values()), 1 / denominator, mean);
              if (!Kernels.allFinite(DType.FLOAT32, mean)) {
                throw StepRunner.nonFinite(step, name, null);
              }
              staged.add(
                  ((LocalTable) tables.get(name))
                      .shard()
                      .prepare(
                          requireNonNull(recipe.optimizers().get(name)),
                          TensorMemory.bytes(rows.ids()),
                          mean));
            });
  }

  void apply() {
    staged.forEach(TableShard.Prepared::apply);
    staged.clear();
  }

  void discard() {
    staged.forEach(TableShard.Prepared::discard);
    staged.clear();
  }
}
