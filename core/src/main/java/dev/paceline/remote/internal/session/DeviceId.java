package dev.paceline.remote.internal.session;

import dev.paceline.cluster.DeviceName;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.InvalidArgumentException;
import org.jspecify.annotations.Nullable;

/** One device of one task. */
record DeviceId(TaskId task, int index) {
  private static final String TYPE = "CPU";

  /** Completes a name. {@code home} is the task whose function asks, if any. */
  static DeviceId resolve(String text, @Nullable TaskId home) {
    DeviceName given = DeviceName.parse(text);
    DeviceName name =
        home != null && given.job().isEmpty() ? DeviceName.of(home).merge(given) : given;
    String job = name.job().orElseThrow(() -> unknown(text, "it names no job"));
    if (name.replica().orElse(0) != 0 || !name.deviceType().orElse(TYPE).equals(TYPE)) {
      throw unknown(text, "tasks are of replica 0, and their devices of type " + TYPE);
    }
    return new DeviceId(new TaskId(job, name.task().orElse(0)), name.deviceIndex().orElse(0));
  }

  static InvalidArgumentException unknown(Object device, String why) {
    return new InvalidArgumentException("unknown device " + device + ": " + why);
  }

  DeviceName name() {
    return DeviceName.parse(toString());
  }

  @Override
  public String toString() {
    return DeviceName.of(task) + "/device:" + TYPE + ":" + index;
  }
}
