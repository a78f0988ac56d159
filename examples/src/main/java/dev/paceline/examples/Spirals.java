package dev.paceline.examples;

import dev.paceline.Paceline;
import dev.paceline.data.Batch;
import dev.paceline.data.Dataset;
import dev.paceline.optim.Optimizer;
import dev.paceline.optim.Schedule;
import dev.paceline.strategy.Strategy;
import dev.paceline.tensor.Tensor;
import dev.paceline.train.Evaluation;
import dev.paceline.train.FitResult;
import dev.paceline.train.Gradients;
import dev.paceline.train.LossSum;
import dev.paceline.train.Metric;
import dev.paceline.train.Model;
import dev.paceline.train.StepContext;
import dev.paceline.train.Trainer;
import dev.paceline.train.Weights;
import java.util.Map;
import java.util.Objects;
import java.util.Random;

/**
 * A network with no engine: one hidden layer, and gradients written out in tensor operations. It
 * learns which of three spiral arms a point lies on. This file is the whole program:
 *
 * <pre>./paceline launch --workers 2 --ps 1 Spirals.java</pre>
 */
public final class Spirals implements Model {
  private static final int ARMS = 3;
  private static final int HIDDEN = 32;
  private static final int EPOCHS = 30;

  public static void main(String[] args) {
    try (Strategy strategy = Paceline.strategy()) {
      Dataset train = Dataset.of(points(3000, 1)).shuffle(0).batch(64);
      Dataset test = Dataset.of(points(1000, 2)).batch(250);
      Trainer trainer =
          Trainer.of(new Spirals(), strategy)
              .optimizer(Optimizer.adam(Schedule.cosine(0.01, EPOCHS * train.batchesPerEpoch())))
              .metrics(Metric.accuracy());

      FitResult fit = trainer.fit(train, EPOCHS);
      Evaluation result = trainer.evaluate(test);

      if (strategy.isChief()) {
        System.out.println(fit.steps() + " steps, accuracy " + result.metric("accuracy"));
      }
    }
  }

  @Override
  public Weights initialWeights(long seed) {
    return Weights.of(
        Map.of(
            "hidden.weight", Tensor.randomNormal(seed, HIDDEN, 2),
            "hidden.bias", Tensor.zeros(HIDDEN),
            "output.weight", Tensor.randomNormal(seed + 1, ARMS, HIDDEN).div(Math.sqrt(HIDDEN)),
            "output.bias", Tensor.zeros(ARMS)));
  }

  @Override
  public Map<String, Tensor> predict(Weights weights, Batch batch) {
    return Map.of("logits", linear(weights, "output", hidden(weights, batch)));
  }

  @Override
  public LossSum loss(Map<String, Tensor> outputs, Batch batch) {
    Tensor logits = Objects.requireNonNull(outputs.get("logits"));
    Tensor logLikelihood = logits.logSoftmax(1).mul(targets(batch)).sum();
    return new LossSum(-logLikelihood.doubleValue(), batch.size());
  }

  @Override
  public Gradients gradients(Weights weights, Batch batch, StepContext step) {
    Tensor hidden = hidden(weights, batch);
    Tensor logits = linear(weights, "output", hidden);

    // The chain rule, from the summed cross-entropy back through the output layer and the tanh.
    Tensor dLogits = logits.softmax(1).sub(targets(batch));
    Tensor dHidden = dLogits.matmul(weights.get("output.weight")).mul(hidden.square().neg().add(1));

    return Gradients.of(loss(Map.of("logits", logits), batch))
        .with("output.weight", dLogits.transpose().matmul(hidden))
        .with("output.bias", dLogits.sum(0))
        .with("hidden.weight", dHidden.transpose().matmul(batch.get("point")))
        .with("hidden.bias", dHidden.sum(0));
  }

  /** Returns noisy points on the arms as "point", and the number of each one's arm as "label". */
  static Batch points(int count, long seed) {
    Random random = new Random(seed);
    float[] points = new float[2 * count];
    int[] arms = new int[count];
    for (int i = 0; i < count; i++) {
      arms[i] = i % ARMS;
      double radius = random.nextDouble(0.1, 2);
      double angle = 2 * Math.PI * arms[i] / ARMS + 2 * radius + 0.2 * random.nextGaussian();
      points[2 * i] = (float) (radius * Math.cos(angle));
      points[2 * i + 1] = (float) (radius * Math.sin(angle));
    }
    return Batch.of("point", Tensor.of(points, count, 2)).with("label", Tensor.of(arms));
  }

  private static Tensor hidden(Weights weights, Batch batch) {
    return linear(weights, "hidden", batch.get("point")).tanh();
  }

  private static Tensor linear(Weights weights, String layer, Tensor input) {
    return input
        .matmul(weights.get(layer + ".weight").transpose())
        .add(weights.get(layer + ".bias"));
  }

  private static Tensor targets(Batch batch) {
    return batch.get("label").oneHot(ARMS);
  }
}
