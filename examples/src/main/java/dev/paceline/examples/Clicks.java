package dev.paceline.examples;

import static java.nio.charset.StandardCharsets.UTF_8;

import ai.djl.ndarray.NDArrays;
import ai.djl.ndarray.NDList;
import ai.djl.nn.Activation;
import ai.djl.nn.Block;
import ai.djl.nn.SequentialBlock;
import ai.djl.nn.core.Linear;
import ai.djl.training.loss.Loss;
import dev.paceline.Paceline;
import dev.paceline.data.Batch;
import dev.paceline.data.Column;
import dev.paceline.data.Csv;
import dev.paceline.data.Dataset;
import dev.paceline.data.Keys;
import dev.paceline.djl.DjlModel;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.optim.Optimizer;
import dev.paceline.optim.ParameterGroups;
import dev.paceline.storage.Storage;
import dev.paceline.strategy.Strategy;
import dev.paceline.strategy.TableSpec;
import dev.paceline.tensor.Tensor;
import dev.paceline.train.Embedding;
import dev.paceline.train.FitResult;
import dev.paceline.train.Metric;
import dev.paceline.train.Model;
import dev.paceline.train.Predictor;
import dev.paceline.train.Trainer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Objects;
import java.util.Random;

/**
 * Predicts clicks from a site, an ad and two numbers. Each day's run goes on from the day before's.
 * It reads {@code FOLDER/day-N.csv}, with the columns clicked, site, ad, price and position, and
 * makes that file up if it is missing.
 *
 * <pre>
 * ./paceline launch --ps 1 Clicks.java clicks 1
 * ./paceline launch --ps 1 Clicks.java clicks 2
 * </pre>
 */
public final class Clicks {
  private Clicks() {}

  public static void main(String[] args) {
    if (args.length != 2 || !args[1].matches("\\d{1,9}")) {
      throw new InvalidArgumentException("usage: Clicks FOLDER DAY");
    }
    Path folder = Path.of(args[0]);
    int day = Integer.parseInt(args[1]);
    Path yesterday = folder.resolve("run-" + (day - 1));
    Path export = folder.resolve("day-" + day + ".safetensors");

    try (Strategy strategy = Paceline.strategy()) {
      Dataset rows = read(folder.resolve("day-" + day + ".csv"), day);
      long heldOut = rows.examples() / 5;
      Trainer trainer =
          Trainer.of(model(), strategy)
              .optimizer(
                  ParameterGroups.of(Optimizer.adam(0.01)).with("table.*", Optimizer.adagrad(0.1)))
              .metrics(Metric.auc())
              .checkpoints(folder.resolve("run-" + day))
              .onEpoch((epoch, _) -> System.out.println("finished epoch " + epoch.epoch()));
      if (Files.exists(yesterday)) {
        trainer.warmStart(yesterday);
      }
      FitResult fit = trainer.fit(rows.skip(heldOut).shuffle(day).batch(128), 3);
      double auc = trainer.evaluate(rows.take(heldOut).batch(1000)).metric("auc");
      trainer.export(export);
      System.out.printf("%d examples, AUC %.4f%n", fit.examples(), auc);
    }
    serve(export);
  }

  /** Serving needs the model and its export, and no cluster. */
  private static void serve(Path export) {
    try (Predictor predictor = Predictor.load(model(), export)) {
      Batch request =
          Batch.of("site", Tensor.of(new long[] {Keys.of("site-7")}))
              .with("ad", Tensor.of(new long[] {Keys.of("ad-3")}))
              .with("numbers", Tensor.of(new float[] {0.5f, 0.1f}, 1, 2));
      Tensor logit = Objects.requireNonNull(predictor.predict(request).get("output"));
      System.out.printf("ad-3 at site-7: %.3f%n", logit.sigmoid().doubleValue());
    }
  }

  private static Model model() {
    return DjlModel.of(Clicks::network, Loss::sigmoidBinaryCrossEntropyLoss)
        .embed(
            Embedding.of("table.site", "site", TableSpec.ofWidth(8).seed(1)),
            Embedding.of("table.ad", "ad", TableSpec.ofWidth(8).seed(2)))
        .inputs("table.site", "table.ad", "numbers");
  }

  private static Block network() {
    return new SequentialBlock()
        .add(inputs -> new NDList(NDArrays.concat(inputs, 1)))
        .add(Linear.builder().setUnits(16).build())
        .add(Activation.reluBlock())
        .add(Linear.builder().setUnits(1).build());
  }

  private static Dataset read(Path file, int day) {
    if (!Files.exists(file)) {
      // All or nothing, so that a chief that is killed here leaves no half of a file.
      Storage.of(file.toUri()).put(file.toUri(), out -> out.write(generated(day).getBytes(UTF_8)));
    }
    return Dataset.of(
        Csv.of(file)
            .columns(
                Column.float32("label").from("clicked"),
                Column.key("site"),
                Column.key("ad"),
                Column.float32("numbers").from("price", "position").orElse(0)));
  }

  /** Each site and each ad has a hidden appeal, which is the same on every day. */
  private static String generated(int day) {
    double[] appeal = new Random(0).doubles(2000, -2, 2).toArray();
    Random random = new Random(day);
    var csv = new StringBuilder("clicked,site,ad,price,position\n");
    for (int row = 0; row < 10_000; row++) {
      int site = random.nextInt(1000);
      int ad = random.nextInt(1000);
      float price = random.nextFloat();
      float position = random.nextFloat();
      double logit = appeal[site] + appeal[1000 + ad] - price - position;
      int clicked = random.nextDouble() < 1 / (1 + Math.exp(-logit)) ? 1 : 0;
      csv.append("%s,site-%s,ad-%s,%s,%s\n".formatted(clicked, site, ad, price, position));
    }
    return csv.toString();
  }
}
