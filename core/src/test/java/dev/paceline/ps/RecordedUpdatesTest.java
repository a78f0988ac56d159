package dev.paceline.ps;

import static java.util.Map.entry;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import dev.paceline.launch.LocalCluster;
import dev.paceline.optim.Optimizer;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.SparseRows;
import dev.paceline.tensor.Tensor;
import java.io.IOException;
import java.io.InputStream;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** Every rule, run by steps on a variable in three shards, against what record_updates.py saw. */
class RecordedUpdatesTest {
  private static final Map<String, Optimizer> CASES =
      Map.ofEntries(
          entry("sgd", Optimizer.sgd(0.1)),
          entry("momentum", Optimizer.sgd(0.1).momentum(0.9)),
          entry("nesterov", Optimizer.sgd(0.1).momentum(0.9).nesterov(true)),
          entry("adagrad", Optimizer.adagrad(0.1).initialAccumulator(0.1)),
          entry("adam", Optimizer.adam(0.1).epsilon(1e-3)),
          entry("adamw", Optimizer.adamW(0.1).weightDecay(0.2)),
          entry("ftrl", Optimizer.ftrl(0.1)),
          entry("ftrl-penalties", Optimizer.ftrl(0.1).l1(2).l2(0.2).shrinkage(0.1).beta(0.3)),
          entry("ftrl-power", Optimizer.ftrl(0.1).power(-0.3).initialAccumulator(0.5)));

  private static LocalCluster cluster;
  private static ParameterServerStrategy strategy;

  @BeforeAll
  static void connect() {
    cluster = LocalCluster.workers(1).parameterServers(2).start();
    strategy =
        ParameterServerStrategy.builder(cluster.resolver())
            .partitioner(Partitioner.fixed(3))
            .connect();
  }

  @AfterAll
  static void close() {
    strategy.close();
    cluster.close();
  }

  static Stream<String> cases() {
    return CASES.keySet().stream()
        .sorted()
        .flatMap(rule -> Stream.of(rule + " dense", rule + " sparse"));
  }

  @ParameterizedTest
  @MethodSource("cases")
  void matchesTheRecording(String name) throws IOException {
    Optimizer optimizer = CASES.get(name.substring(0, name.indexOf(' ')));
    JsonNode recorded = load(name.startsWith("ftrl") ? "keras" : "pytorch");
    Tensor allIds = numbers(recorded, "rows").cast(DType.INT32);
    for (DType dtype : List.of(DType.FLOAT32, DType.FLOAT64)) {
      Tensor allValues = numbers(recorded, "values").cast(dtype).reshape(-1, 2);
      Variable weights =
          strategy.variable(name + dtype, numbers(recorded, "start").cast(dtype).reshape(-1, 2));

      for (int at = 0; at < allIds.size(); at += 3) {
        Tensor ids = allIds.slice(at, at + 3);
        Tensor values = allValues.slice(at, at + 3);
        strategy
            .coordinator()
            .scheduleStep(
                () -> {
                  if (name.endsWith("sparse")) {
                    weights.applyGradient(optimizer, new SparseRows(ids, values));
                  } else {
                    weights.applyGradient(
                        optimizer, ids.oneHot(7).cast(dtype).transpose().matmul(values));
                  }
                });
        strategy.coordinator().join();
      }

      assertThat(weights.read().cast(DType.FLOAT64).toDoubleArray())
          .containsExactly(numbers(recorded, name).toDoubleArray(), within(2e-6));
    }
  }

  private static JsonNode load(String library) throws IOException {
    try (InputStream in =
        RecordedUpdatesTest.class.getResourceAsStream("updates-" + library + ".json")) {
      return new ObjectMapper().readTree(in);
    }
  }

  private static Tensor numbers(JsonNode recorded, String key) {
    return Tensor.of(
        recorded.required(key).valueStream().mapToDouble(JsonNode::asDouble).toArray());
  }
}
