package dev.paceline.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.index.NDIndex;
import ai.djl.ndarray.types.DataType;
import ai.djl.training.loss.Loss;
import ai.djl.training.loss.SoftmaxCrossEntropyLoss;
import dev.paceline.data.Batch;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.Tensor;
import dev.paceline.train.LossSum;
import dev.paceline.train.internal.Columns;
import java.lang.reflect.Field;
import java.lang.reflect.InaccessibleObjectException;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;

/** Makes a weighted sum over examples of a DJL loss, which gives only their plain mean. */
final class Objective {
  private final Loss loss;
  private final Signature signature;
  private final boolean plainCrossEntropy;
  private final Staging outputStaging = new Staging();
  private final Staging labelStaging = new Staging();
  private final Staging indexStaging = new Staging();
  private final Staging coefficientStaging = new Staging();

  Objective(Loss loss, Signature signature) {
    this.loss = loss;
    this.signature = signature;
    this.plainCrossEntropy = isPlainCrossEntropy(loss);
  }

  /**
   * A loss's sum as {@code terms · coefficients}. The coefficients stay outside libtorch's graph
   * and seed its backward pass, so that weighting and dividing cost no operation.
   */
  final class Sum {
    private final NDManager scope;
    private final NDArray terms;
    private final double[] coefficients;
    private final LossSum value;

    private Sum(NDManager scope, NDArray terms, double[] coefficients, double denominator) {
      this.scope = scope;
      this.terms = terms;
      this.coefficients = coefficients;
      double[] values = Staging.toTensor(terms).toDoubleArray();
      double sum = 0;
      for (int i = 0; i < values.length; i++) {
        sum += coefficients[i] == 0 ? 0 : coefficients[i] * values[i];
      }
      this.value = new LossSum(sum, denominator);
    }

    LossSum value() {
      return value;
    }

    /** Adds the gradient of {@code scale} times the sum to each parameter's. */
    void backward(double scale) {
      if (value.denominator() == 0) {
        return;
      }
      float[] seed = new float[coefficients.length];
      for (int i = 0; i < seed.length; i++) {
        seed[i] = (float) (scale * coefficients[i]);
      }
      List<Tensor> shaped = List.of(Tensor.of(seed).reshape(Staging.shape(terms)));
      Torch.backward(terms, coefficientStaging.toArrays(scope, shaped).head());
    }
  }

  /** Returns the batch's labels, good until the next call. */
  NDList labels(NDManager scope, Batch batch) {
    return labelStaging.toArrays(scope, signature.labelsOf(batch));
  }

  /** Returns the loss of outputs that have left the engine. */
  LossSum valueOf(NDManager scope, Map<String, Tensor> outputs, Batch batch) {
    NDList arrays = outputStaging.toArrays(scope, signature.ordered(outputs));
    return of(scope, arrays, labels(scope, batch), batch).value();
  }

  Sum of(NDManager scope, NDList outputs, NDList labels, Batch batch) {
    double[] weights = Columns.exampleWeights(batch);
    double denominator = 0;
    for (double weight : weights) {
      denominator += weight;
    }
    if (hasOneClassEach(outputs, labels, batch.size())) {
      NDArray terms = logLikelihoods(scope, outputs.head(), batch, weights);
      for (int i = 0; i < weights.length; i++) {
        weights[i] = -weights[i];
      }
      return new Sum(scope, terms, weights, denominator);
    }
    if (batch.weights().isEmpty() || denominator == 0) {
      return new Sum(scope, mean(labels, outputs), new double[] {denominator}, denominator);
    }
    return byEqualWeight(scope, outputs, labels, weights, denominator);
  }

  /** Two operations in place of DJL's five, and a term for each example. */
  private NDArray logLikelihoods(NDManager scope, NDArray logits, Batch batch, double[] weights) {
    long classes = logits.getShape().get(1);
    double[] labels = signature.labelsOf(batch).getFirst().toDoubleArray();
    long[] indices = new long[labels.length];
    for (int i = 0; i < labels.length; i++) {
      // Padding has no weight, and may have no valid label either.
      if (weights[i] != 0) {
        indices[i] = (long) labels[i];
        if (indices[i] < 0 || indices[i] >= classes || labels[i] != (double) indices[i]) {
          throw new InvalidArgumentException(
              "the block scores classes 0 to %d, but a label is %s"
                  .formatted(classes - 1, labels[i]));
        }
      }
    }
    NDList index = indexStaging.toArrays(scope, List.of(Tensor.of(indices, indices.length, 1)));
    return logits.logSoftmax(1).gather(index.head(), 1);
  }

  /** Works for any loss, at the price of one evaluation for each distinct weight. */
  private Sum byEqualWeight(
      NDManager scope, NDList outputs, NDList labels, double[] weights, double denominator) {
    Map<Double, List<Long>> groups = new TreeMap<>();
    for (int row = 0; row < weights.length; row++) {
      if (weights[row] != 0) {
        groups.computeIfAbsent(weights[row], _ -> new ArrayList<>()).add((long) row);
      }
    }
    NDList means = new NDList();
    double[] coefficients = new double[groups.size()];
    groups.forEach(
        (weight, rows) -> {
          NDArray indices = scope.create(rows.stream().mapToLong(Long::longValue).toArray());
          coefficients[means.size()] = weight * rows.size();
          means.add(mean(rows(labels, indices), rows(outputs, indices)));
        });
    return new Sum(scope, NDArrays.stack(means), coefficients, denominator);
  }

  private NDArray mean(NDList labels, NDList outputs) {
    NDArray result = loss.evaluate(labels, outputs);
    return (result.isScalar() ? result : result.mean()).toType(DataType.FLOAT32, false);
  }

  private static NDList rows(NDList arrays, NDArray indices) {
    return new NDList(arrays.stream().map(array -> array.get(new NDIndex("{}", indices))).toList());
  }

  private boolean hasOneClassEach(NDList outputs, NDList labels, int examples) {
    return plainCrossEntropy
        && outputs.size() == 1
        && labels.size() == 1
        && outputs.head().getShape().dimension() == 2
        && outputs.head().getShape().get(0) == examples
        && labels.head().size() == examples;
  }

  /** The loss has no getters. If its fields cannot be read, the general way is right too. */
  private static boolean isPlainCrossEntropy(Loss loss) {
    if (loss.getClass() != SoftmaxCrossEntropyLoss.class) {
      return false;
    }
    Loss plain = new SoftmaxCrossEntropyLoss();
    try {
      for (Field setting : SoftmaxCrossEntropyLoss.class.getDeclaredFields()) {
        setting.setAccessible(true);
        if (!Objects.equals(setting.get(loss), setting.get(plain))) {
          return false;
        }
      }
      return true;
    } catch (IllegalAccessException | InaccessibleObjectException e) {
      return false;
    }
  }
}
