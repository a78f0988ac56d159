package dev.paceline;

import static org.assertj.core.api.Assertions.assertThat;

import dev.paceline.cluster.TaskId;
import dev.paceline.launch.MultiProcessRunner;
import dev.paceline.ps.ParameterServerStrategy;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import java.time.Duration;
import java.util.List;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class PacelineTest {
  @ParameterizedTest
  @ValueSource(booleans = {true, false})
  void withParameterServersOnlyTheChiefGoesOnAndAllOthersExitWithZero(boolean hasChiefTask) {
    MultiProcessRunner.Builder job = MultiProcessRunner.builder().workers(1).parameterServers(1);
    try (var runner =
        (hasChiefTask ? job.chief() : job)
            .start(
                task -> {
                  try (var strategy = (ParameterServerStrategy) Paceline.strategy()) {
                    task.shared().increment("went on");
                    Variable visits = strategy.variable("visits", Tensor.scalar(0L));
                    for (int i = 0; i < 10; i++) {
                      strategy.coordinator().scheduleStep(() -> visits.assignAdd(1));
                    }
                    strategy.coordinator().join();
                    return visits.read().longValue();
                  }
                })) {
      TaskId chief = hasChiefTask ? TaskId.chief() : TaskId.worker(0);

      assertThat(runner.join(Duration.ofMinutes(2)).values()).containsEntry(chief, 10L);
      assertThat(runner.shared().count("went on")).isEqualTo(1);
      for (TaskId task : List.of(TaskId.worker(0), TaskId.ps(0))) {
        assertThat(runner.exitCode(task)).hasValue(0);
      }
    }
  }
}
