package dev.paceline.cli;

import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.nio.file.Path;
import java.time.Duration;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class StatusIT {
  @TempDir Path folder;

  @Test
  @Tag("long")
  void aRunningDemoIsFoundFromOneTaskWithItsDashboardAndEventFiles() throws Exception {
    Object[] words = {
      "demo",
      "--json",
      "--workers",
      1,
      "--kill",
      "none",
      "--epochs",
      1_000_000,
      "--data",
      Command.SAMPLE,
      "--dashboard",
      "--tensorboard",
      "logs"
    };
    try (Command demo = Command.start(folder, words)) {
      JsonNode server = demo.awaitEvent("task", task -> task.get("task").asText().equals("ps:0"));
      demo.awaitEvent("progress", _ -> true);

      Command status =
          Command.start(
              folder, "status", "--json", "--timeout", 120, server.get("address").asText());
      JsonNode found = new ObjectMapper().readTree(status.exitsWith(0).out.getFirst());

      assertThat(found.get("tasks").findValuesAsText("name"))
          .containsExactly("chief:0", "ps:0", "worker:0");
      assertThat(found.at("/job/progress/step").asLong()).isPositive();
      assertThat(demo.err)
          .contains("paceline: the dashboard is at " + found.at("/job/dashboard").asText());
      await()
          .atMost(Duration.ofMinutes(1))
          .untilAsserted(() -> assertThat(folder.resolve("logs")).isNotEmptyDirectory());
    }
  }

  @Test
  void statusNeedsACluster() throws Exception {
    Command.start(folder, "status").refuses("set TF_CONFIG");
  }
}
