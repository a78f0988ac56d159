package dev.paceline.examples;

import dev.paceline.Paceline;
import dev.paceline.data.Batch;
import dev.paceline.data.Column;
import dev.paceline.data.Csv;
import dev.paceline.data.Dataset;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.optim.Optimizer;
import dev.paceline.strategy.Strategy;
import dev.paceline.strategy.TableSpec;
import dev.paceline.tensor.Tensor;
import dev.paceline.train.Embedding;
import dev.paceline.train.Evaluation;
import dev.paceline.train.Gradients;
import dev.paceline.train.LossSum;
import dev.paceline.train.Model;
import dev.paceline.train.StepContext;
import dev.paceline.train.Trainer;
import dev.paceline.train.Weights;
import java.nio.file.Path;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Objects;
import java.util.Random;
import java.util.SplittableRandom;

/**
 * Predicts ratings by matrix factorization, with a row in an embedding table for each user and each
 * movie. It reads a file with the columns userId, movieId and rating, or else makes up ratings:
 *
 * <pre>./paceline launch --workers 2 --ps 2 Recommender.java [ratings.csv]</pre>
 *
 * @param mean the mean training rating, from which the model learns the differences
 */
public record Recommender(double mean) implements Model {
  private static final int WIDTH = 16;
  private static final int EPOCHS = 5;
  private static final int BATCH_SIZE = 256;

  /** Pulls the rows of each example towards zero, which keeps rare users from overfitting. */
  private static final double PENALTY = 0.05;

  public static void main(String[] args) {
    if (args.length > 1) {
      throw new InvalidArgumentException("usage: Recommender [ratings.csv]");
    }
    try (Strategy strategy = Paceline.strategy()) {
      Dataset ratings = args.length == 0 ? Dataset.of(generated(0)) : read(Path.of(args[0]));
      Dataset train = ratings.filter(rating -> !isHeldOut(rating)).shuffle(0).batch(BATCH_SIZE);
      Dataset test = ratings.filter(Recommender::isHeldOut).batch(16 * BATCH_SIZE);
      double mean = meanPower(train, 0, 1);
      double baseline = Math.sqrt(meanPower(test, mean, 2));

      Trainer trainer =
          Trainer.of(new Recommender(mean), strategy).optimizer(Optimizer.adagrad(0.1));
      trainer.fit(train, EPOCHS);
      Evaluation result = trainer.evaluate(test);

      System.out.printf(
          Locale.ROOT,
          "RMSE on %d held-out ratings: %.4f, against %.4f for predicting the mean%n",
          result.examples(),
          Math.sqrt(result.loss()),
          baseline);
    }
  }

  @Override
  public List<Embedding> embeddings() {
    TableSpec factors = TableSpec.ofWidth(WIDTH);
    TableSpec bias = TableSpec.ofWidth(1).initialRange(0);
    return List.of(
        Embedding.of("user", "userId", factors.seed(1)),
        Embedding.of("movie", "movieId", factors.seed(2)),
        Embedding.of("user.bias", "userId", bias),
        Embedding.of("movie.bias", "movieId", bias));
  }

  @Override
  public Weights initialWeights(long seed) {
    return Weights.of(Map.of());
  }

  @Override
  public Map<String, Tensor> predict(Weights weights, Batch batch) {
    Tensor taste = batch.get("user").mul(batch.get("movie")).sum(1);
    Tensor biases = batch.get("user.bias").add(batch.get("movie.bias")).reshape(-1);
    return Map.of("rating", taste.add(biases).add(mean));
  }

  @Override
  public LossSum loss(Map<String, Tensor> outputs, Batch batch) {
    return new LossSum(errors(outputs, batch).square().sum().doubleValue(), batch.size());
  }

  @Override
  public Gradients gradients(Weights weights, Batch batch, StepContext step) {
    Map<String, Tensor> outputs = predict(weights, batch);
    Tensor slope = errors(outputs, batch).mul(2).reshape(-1, 1);
    return Gradients.of(loss(outputs, batch))
        .with("user", slope.mul(batch.get("movie")).add(pull(batch, "user")))
        .with("movie", slope.mul(batch.get("user")).add(pull(batch, "movie")))
        .with("user.bias", slope.add(pull(batch, "user.bias")))
        .with("movie.bias", slope.add(pull(batch, "movie.bias")));
  }

  /** Half-star ratings that follow from hidden tastes and biases, and some noise. */
  static Batch generated(long seed) {
    int count = 60_000;
    Random random = new Random(seed);
    double[][] users = traits(random, 600);
    double[][] movies = traits(random, 400);
    long[] userIds = random.longs(count, 0, users.length).toArray();
    long[] movieIds = random.longs(count, 0, movies.length).toArray();
    float[] ratings = new float[count];
    for (int i = 0; i < count; i++) {
      double[] user = users[(int) userIds[i]];
      double[] movie = movies[(int) movieIds[i]];
      double stars = 3.3 + 0.6 * (user[0] + movie[0]) + 0.3 * random.nextGaussian();
      for (int trait = 1; trait < user.length; trait++) {
        stars += user[trait] * movie[trait];
      }
      ratings[i] = Math.clamp(Math.round(2 * stars), 1, 10) / 2f;
    }
    return Batch.of("userId", Tensor.of(userIds))
        .with("movieId", Tensor.of(movieIds))
        .with("rating", Tensor.of(ratings));
  }

  private static double[][] traits(Random random, int count) {
    double[][] traits = new double[count][];
    for (int i = 0; i < count; i++) {
      traits[i] = random.doubles(5, -1, 1).toArray();
    }
    return traits;
  }

  private static Dataset read(Path file) {
    return Dataset.of(
        Csv.of(file)
            .columns(Column.int64("userId"), Column.int64("movieId"), Column.float32("rating")));
  }

  /** A tenth, by user and movie. Files are sorted by user, so their end would be all strangers. */
  private static boolean isHeldOut(Batch rating) {
    long pair = rating.get("userId").longValue() * 1_000_003 + rating.get("movieId").longValue();
    return new SplittableRandom(pair).nextInt(10) == 0;
  }

  /** The mean of each rating's difference from the centre, raised to a power. */
  private static double meanPower(Dataset data, double centre, int power) {
    double sum = 0;
    long count = 0;
    for (Batch batch : data) {
      for (double rating :
          batch.size() == 0 ? new double[0] : batch.get("rating").toDoubleArray()) {
        sum += Math.pow(rating - centre, power);
        count++;
      }
    }
    if (count == 0) {
      throw new InvalidArgumentException("there are too few ratings to hold out a tenth");
    }
    return sum / count;
  }

  private static Tensor errors(Map<String, Tensor> outputs, Batch batch) {
    return Objects.requireNonNull(outputs.get("rating")).sub(batch.get("rating"));
  }

  private static Tensor pull(Batch batch, String input) {
    return batch.get(input).mul(2 * PENALTY);
  }
}
