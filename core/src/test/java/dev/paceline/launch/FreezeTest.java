package dev.paceline.launch;

import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.READ;
import static java.nio.file.StandardOpenOption.WRITE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.awaitility.Awaitility.await;

import dev.paceline.cluster.TaskId;
import dev.paceline.testing.Processes;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.VarHandle;
import java.nio.channels.FileChannel;
import java.nio.file.Path;
import java.time.Duration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledOnOs;
import org.junit.jupiter.api.condition.OS;
import org.junit.jupiter.api.io.TempDir;

/** A task whose busy threads count in shared memory, and keep SIGSTOP waiting for a core. */
@EnabledOnOs(OS.LINUX)
class FreezeTest {
  private static final TaskId TASK = TaskId.worker(0);
  private static final VarHandle COUNT = JAVA_LONG.varHandle();

  @Test
  void noThreadRunsOnceFreezeHasReturned(@TempDir Path folder) throws IOException {
    String file = folder.resolve("count").toString();
    MemorySegment counter = map(file);
    try (var runner = MultiProcessRunner.builder().workers(1).start(_ -> countForever(file))) {
      long pid = runner.pid(TASK).orElseThrow();
      for (int round = 0; round < 30; round++) {
        long before = read(counter);
        await()
            .atMost(Duration.ofMinutes(1))
            .pollInterval(Duration.ofMillis(1))
            .until(() -> read(counter) > before);

        runner.freeze(TASK);

        long frozenAt = read(counter);
        assertThat(Processes.isStopped(pid)).isTrue();
        assertThat(read(counter)).isEqualTo(frozenAt);
        runner.thaw(TASK);
      }
    }
  }

  private static Void countForever(String file) throws IOException {
    MemorySegment counter = map(file);
    Runnable counting =
        () -> {
          while (true) {
            var _ = (long) COUNT.getAndAdd(counter, 0L, 1L);
          }
        };
    for (int i = 0; i < 3; i++) {
      Thread.ofPlatform().daemon().start(counting);
    }
    counting.run();
    return null;
  }

  private static long read(MemorySegment counter) {
    return (long) COUNT.getVolatile(counter, 0L);
  }

  private static MemorySegment map(String file) throws IOException {
    try (FileChannel channel = FileChannel.open(Path.of(file), CREATE, READ, WRITE)) {
      return channel.map(FileChannel.MapMode.READ_WRITE, 0, Long.BYTES, Arena.ofAuto());
    }
  }
}
