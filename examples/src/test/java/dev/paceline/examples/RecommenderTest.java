package dev.paceline.examples;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.data.Batch;
import dev.paceline.error.InvalidArgumentException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Pattern;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class RecommenderTest {
  @TempDir Path folder;

  @Test
  void learnsTastesFromGeneratedRatings() {
    // Biases alone get no further than about 0.8 of the mean's error.
    assertThat(errorOverThatOfTheMean()).isLessThan(0.6);
  }

  @Test
  void beatsTheMeanOnAFileOfRatings() throws IOException {
    Batch ratings = Recommender.generated(0);
    long[] users = ratings.get("userId").toLongArray();
    long[] movies = ratings.get("movieId").toLongArray();
    float[] stars = ratings.get("rating").toFloatArray();
    StringBuilder csv = new StringBuilder("userId,movieId,rating,timestamp\r\n");
    for (int i = 0; i < 8000; i++) {
      csv.append(users[i] + "," + movies[i] + "," + stars[i] + ",964982703\r\n");
    }
    Path file = Files.writeString(folder.resolve("ratings.csv"), csv);

    assertThat(errorOverThatOfTheMean(file.toString())).isLessThan(0.97);
  }

  @Test
  void saysSoIfThereAreTooFewRatings() throws IOException {
    Path file = Files.writeString(folder.resolve("ratings.csv"), "userId,movieId,rating\n1,1,4\n");

    assertThatThrownBy(() -> run(file.toString()))
        .isInstanceOf(InvalidArgumentException.class)
        .hasMessageContaining("too few ratings");
  }

  private static double errorOverThatOfTheMean(String... args) {
    double[] errors =
        Pattern.compile("\\d\\.\\d{4}")
            .matcher(run(args))
            .results()
            .mapToDouble(found -> Double.parseDouble(found.group()))
            .toArray();
    return errors[0] / errors[1];
  }

  private static String run(String... args) {
    return Printed.by(() -> Recommender.main(args)).getLast();
  }
}
