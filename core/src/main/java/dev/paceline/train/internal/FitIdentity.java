package dev.paceline.train.internal;

import dev.paceline.data.internal.DataOrder;
import java.io.Serializable;
import java.nio.LongBuffer;
import java.util.ArrayList;
import java.util.List;

/**
 * What must be the same for a fit to go on where an earlier process left it. It is all numbers, so
 * that a variable can hold it; texts are hashed.
 *
 * @param shuffleSeed the seed itself where there is one shuffle
 * @param watch what early stopping judges by, and which weights it keeps
 */
public record FitIdentity(
    long examples,
    long batchSize,
    long shuffleSeed,
    long shuffleVersion,
    long operations,
    long records,
    long stepSeed,
    long weights,
    long watch)
    implements Serializable {
  static final int FIELDS = 9;

  /** Opens the data, to sample its records. */
  static FitIdentity of(FitPlan plan, Layout layout) {
    DataOrder order = DataOrder.of(plan.data());
    String metric = plan.earlyStopping().map(rule -> rule.metric()).orElse("");
    return new FitIdentity(
        order.examples(),
        order.batchSize(),
        order.seeds().stream().reduce(Recipe::deriveSeed).orElse(0L),
        order.shuffleVersion(),
        hash(order.operations() + " " + order.batchesPerEpoch()),
        hash(order.source()),
        plan.recipe().seed(),
        layout.names().size(),
        hash(metric + plan.keptWeights(layout)));
  }

  static FitIdentity read(LongBuffer in) {
    return new FitIdentity(
        in.get(), in.get(), in.get(), in.get(), in.get(), in.get(), in.get(), in.get(), in.get());
  }

  void write(LongBuffer out) {
    out.put(examples).put(batchSize).put(shuffleSeed).put(shuffleVersion);
    out.put(operations).put(records).put(stepSeed).put(weights).put(watch);
  }

  /**
   * Says in words how this differs from what was. Early stopping may change until it has a best.
   */
  List<String> changesSince(FitIdentity was, boolean hasBest) {
    List<String> changes = new ArrayList<>();
    compare("the number of examples", was.examples, examples, changes);
    compare("the batch size", was.batchSize, batchSize, changes);
    compare("the shuffle seed", was.shuffleSeed, shuffleSeed, changes);
    compare("the version of the shuffle", was.shuffleVersion, shuffleVersion, changes);
    compare("the number of the model's weights", was.weights, weights, changes);
    if (changes.isEmpty() && operations != was.operations) {
      changes.add("the dataset's operations differ");
    }
    if (examples == was.examples && records != was.records) {
      changes.add("the data holds other records");
    }
    if (stepSeed != was.stepSeed) {
      changes.add("the trainer's seed differs");
    }
    if (hasBest && watch != was.watch) {
      changes.add("early stopping watches another metric, or keeps other weights");
    }
    return changes;
  }

  private static void compare(String what, long was, long now, List<String> changes) {
    if (was != now) {
      changes.add(what + " was " + was + " and is now " + now);
    }
  }

  private static long hash(String text) {
    return text.chars().asLongStream().reduce(0, Recipe::deriveSeed);
  }
}
