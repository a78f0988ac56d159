package dev.paceline.testing;

import dev.paceline.data.Batch;
import dev.paceline.tensor.Tensor;
import dev.paceline.train.Gradients;
import dev.paceline.train.LossSum;
import dev.paceline.train.Model;
import dev.paceline.train.StepContext;
import dev.paceline.train.Weights;
import java.util.Map;

/** Weighted least squares from three features "x" to "y". Tests override parts of it. */
public class Regression implements Model {
  /** Returns examples of y = x · (1, -2, 3) + 0.5. */
  public static Batch examples(int count, long seed) {
    Tensor x = Tensor.randomNormal(seed, count, 3);
    return Batch.of("x", x).with("y", x.matmul(Tensor.of(new float[] {1, -2, 3}, 3, 1)).add(0.5));
  }

  @Override
  public Weights initialWeights(long seed) {
    return Weights.of(Map.of("weight", Tensor.randomNormal(seed, 3, 1), "bias", Tensor.zeros(1)));
  }

  @Override
  public Gradients gradients(Weights weights, Batch batch, StepContext step) {
    Map<String, Tensor> outputs = predict(weights, batch);
    Tensor slope = outputs.get("output").sub(batch.get("y")).mul(weightsOf(batch)).mul(2);
    return Gradients.of(loss(outputs, batch))
        .with("weight", batch.get("x").transpose().matmul(slope))
        .with("bias", slope.sum().reshape(1));
  }

  @Override
  public Map<String, Tensor> predict(Weights weights, Batch batch) {
    return Map.of("output", batch.get("x").matmul(weights.get("weight")).add(weights.get("bias")));
  }

  @Override
  public LossSum loss(Map<String, Tensor> outputs, Batch batch) {
    Tensor error = outputs.get("output").sub(batch.get("y"));
    Tensor weights = weightsOf(batch);
    return new LossSum(
        error.mul(error).mul(weights).sum().doubleValue(), weights.sum().doubleValue());
  }

  private static Tensor weightsOf(Batch batch) {
    return batch.weights().orElse(Tensor.ones(batch.size())).reshape(batch.size(), 1);
  }
}
