package dev.paceline.launch;

import java.io.Serializable;
import org.jspecify.annotations.Nullable;

/** What each process of a {@link MultiProcessRunner} runs. It gets copies of what it captures. */
@FunctionalInterface
public interface TaskFunction<T extends @Nullable Object> extends Serializable {
  /** Runs on the process's main thread. The process exits when this returns or throws. */
  T run(TaskContext task) throws Exception;
}
