package dev.paceline.collective.internal.elastic;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;

import dev.paceline.collective.ElasticLoop.Totals;
import dev.paceline.collective.internal.Communicator;
import dev.paceline.collective.internal.Operand;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.optim.Optimizer;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Tensor;
import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;

/**
 * All that one step sends, in memory that every step reuses: the gradients side by side in one
 * bucket for each precision, and the loss and the running statistics beside the votes.
 */
public final class Buckets {
  private static final int LOSS = 0;
  private static final int DENOMINATOR = 1;
  private static final int EXAMPLES = 2;
  private static final int TOTALS = 3;

  private final Map<Holding, GradientSum> gradients = new LinkedHashMap<>();
  private final Map<Holding, StatisticSum> statistics = new LinkedHashMap<>();
  private final double maxNorm;
  private final Poll poll;
  private final MemorySegment numbers;

  /** Both collections must have the same order on every worker. */
  public Buckets(
      Map<Holding, Optimizer> optimizers,
      Collection<Holding> averaged,
      double maxNorm,
      boolean bfloat16) {
    this.maxNorm = maxNorm;
    List<Operand> buckets = new ArrayList<>();
    for (DType precision : List.of(DType.FLOAT32, DType.FLOAT64)) {
      allocateBucket(precision, optimizers).ifPresent(buckets::add);
    }
    long count = TOTALS + averaged.stream().mapToLong(StatisticSum::numbersFor).sum();
    poll = new Poll(count, buckets, bfloat16);
    numbers = poll.numbers();
    long at = TOTALS;
    for (Holding holding : averaged) {
      long length = StatisticSum.numbersFor(holding);
      statistics.put(
          holding,
          new StatisticSum(holding, numbers.asSlice(at * Double.BYTES, length * Double.BYTES)));
      at += length;
    }
  }

  /** Names what is trained and how, for comparing workers' programs. */
  String description() {
    return "%s, averaging %s, with a norm of at most %s"
        .formatted(gradients.values(), statistics.values(), maxNorm);
  }

  void allocateOptimizerState() {
    gradients.values().forEach(GradientSum::allocateOptimizerState);
  }

  void clear() {
    numbers.fill((byte) 0);
    gradients.values().forEach(GradientSum::clear);
  }

  void addLoss(double sum, double denominator, long examples) {
    if (!Double.isFinite(denominator) || denominator < 0 || examples < 0) {
      throw new InvalidArgumentException(
          "a loss cannot have a denominator of " + denominator + " and " + examples + " examples");
    }
    add(LOSS, sum);
    add(DENOMINATOR, denominator);
    add(EXAMPLES, (double) examples);
  }

  void addGradient(Holding holding, Tensor gradient) {
    find(gradients, holding, gradient, "optimize").add(gradient);
  }

  void updateStatistic(Holding holding, double keep, Tensor addend) {
    find(statistics, holding, addend, "average").update(keep, addend);
  }

  /** Completes this worker's share. */
  void seal() {
    gradients.values().forEach(GradientSum::seal);
    double weight = number(DENOMINATOR);
    statistics.values().forEach(statistic -> statistic.weigh(weight));
  }

  Vote exchange(Communicator group, Vote own) {
    return poll.take(group, own);
  }

  Totals totals() {
    return new Totals(1, (long) number(EXAMPLES), number(LOSS), number(DENOMINATOR));
  }

  /**
   * Applies all that was exchanged, or else nothing, and returns a variable that it would spoil.
   */
  Optional<Holding> apply() {
    double denominator = number(DENOMINATOR);
    if (denominator == 0) {
      return Optional.empty();
    }
    double scale = 1 / denominator;
    if (maxNorm != Double.POSITIVE_INFINITY) {
      double squares = 0;
      for (var gradient : gradients.entrySet()) {
        squares += gradient.getValue().sumOfSquares();
        if (!Double.isFinite(squares)) {
          return Optional.of(gradient.getKey());
        }
      }
      // As PyTorch clips.
      scale *= Math.min(1, maxNorm / (scale * Math.sqrt(squares) + 1e-6));
    }
    for (var gradient : gradients.entrySet()) {
      if (!gradient.getValue().stage(scale)) {
        return Optional.of(gradient.getKey());
      }
    }
    for (var statistic : statistics.entrySet()) {
      if (!statistic.getValue().isFinite()) {
        return Optional.of(statistic.getKey());
      }
    }
    gradients.values().forEach(GradientSum::apply);
    statistics.values().forEach(statistic -> statistic.apply(denominator));
    return Optional.empty();
  }

  private Optional<Operand> allocateBucket(DType precision, Map<Holding, Optimizer> optimizers) {
    var members =
        optimizers.entrySet().stream()
            .filter(entry -> GradientSum.precisionOf(entry.getKey()) == precision)
            .toList();
    if (members.isEmpty()) {
      return Optional.empty();
    }
    long elements = members.stream().mapToLong(each -> each.getKey().spec().shape().size()).sum();
    MemorySegment bucket = TensorMemory.allocateNative(elements * precision.byteSize());
    long at = 0;
    for (var member : members) {
      long bytes = member.getKey().spec().shape().size() * precision.byteSize();
      gradients.put(
          member.getKey(),
          new GradientSum(member.getKey(), member.getValue(), bucket.asSlice(at, bytes)));
      at += bytes;
    }
    return Optional.of(Operand.of(bucket, precision));
  }

  private double number(int index) {
    return numbers.getAtIndex(JAVA_DOUBLE, index);
  }

  private void add(int index, double amount) {
    numbers.setAtIndex(JAVA_DOUBLE, index, number(index) + amount);
  }

  private static <S> S find(Map<Holding, S> sums, Holding holding, Tensor value, String verb) {
    Holding.Spec spec = holding.spec();
    S sum = sums.get(holding);
    if (sum == null) {
      throw new InvalidArgumentException("this loop was not told to " + verb + " variable " + spec);
    }
    if (value.dtype() != spec.dtype() || !value.shape().equals(spec.shape())) {
      throw new InvalidArgumentException(
          "variable %s cannot be updated with %s %s".formatted(spec, value.dtype(), value.shape()));
    }
    return sum;
  }
}
