package dev.paceline.cli;

import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.nio.file.Path;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ChaosIT {
  @TempDir Path folder;

  @Test
  @Tag("long")
  void parameterServersSurviveFaultsOfEveryKindOfTask() throws Exception {
    try (Command chaos = chaos("--faults 3 --seed 781 --workers 1 --ps 2")) {
      JsonNode done = chaos.exitsWith(0).events("done").getFirst();

      assertThat(chaos.events("fault"))
          .extracting(fault -> fault.get("role").asText())
          .containsExactlyInAnyOrder("chief", "server", "worker");
      assertThat(done.get("survived").asInt()).isEqualTo(3);
      assertThat(done.get("violations")).isEmpty();
      assertThat(done.get("trainingShare").asDouble()).isStrictlyBetween(0.0, 1.0);
    }
  }

  @Test
  void aSynchronousJobSurvivesAFaultAndASpoiledStepFailsTheRun() throws Exception {
    try (Command chaos = chaos("--strategy sync --faults 1 --workers 2 --sabotage double")) {
      JsonNode done = chaos.exitsWith(1).events("done").getFirst();

      assertThat(done.get("survived").asInt()).isEqualTo(1);
      assertThat(done.get("violations").fieldNames()).toIterable().containsExactly("doubled");
      assertThat(done.has("breakdown")).isFalse();
    }
  }

  @Test
  void aJobThatCouldNotSurviveIsRefused() throws Exception {
    try (Command chaos = chaos("--ps 1")) {
      chaos.refuses("--ps must be at least 2");
    }
  }

  /** With a long time-out, so that a busy machine adds no faults of its own. */
  private Command chaos(String flags) throws IOException {
    return Command.start(
        folder, (Object[]) ("chaos --json --heartbeat-millis 10000 " + flags).split(" ", -1));
  }
}
