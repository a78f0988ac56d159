package dev.paceline.ps.internal.worker;

import com.google.protobuf.ByteString;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.PacelineException;
import dev.paceline.ps.internal.wire.Report;
import dev.paceline.ps.internal.wire.Report.Outcome;
import dev.paceline.remote.internal.Payload;
import dev.paceline.remote.internal.Thrown;
import dev.paceline.transport.internal.Failures;

/** How a run ended: its report, and the value that goes with it. */
record Ending(Report.Builder report, Payload value) {
  private static final Payload NO_VALUE = Payload.of(ByteString.EMPTY);

  static Ending succeeded(Payload result, boolean wrote, long runNanos) {
    return new Ending(
        Report.newBuilder().setOutcome(Outcome.SUCCEEDED).setWrote(wrote).setRunNanos(runNanos),
        result);
  }

  static Ending cancelled() {
    return new Ending(Report.newBuilder().setOutcome(Outcome.CANCELLED), NO_VALUE);
  }

  static Ending cutOff(PacelineException why) {
    return new Ending(
        Report.newBuilder().setOutcome(Outcome.CUT_OFF).setFailure(Failures.encode(why)), NO_VALUE);
  }

  static Ending failed(Throwable thrown, TaskId worker) {
    PacelineException error = Thrown.asError(thrown, "a closure", worker);
    return new Ending(
        Report.newBuilder().setOutcome(Outcome.FAILED).setFailure(Failures.encode(error, worker)),
        Thrown.shippedCause(error));
  }
}
