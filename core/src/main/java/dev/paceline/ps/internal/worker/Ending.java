package dev.paceline.ps.internal.worker;

import com.google.protobuf.ByteString;
import dev.paceline.cluster.TaskId;
import dev.paceline.error.CancelledException;
import dev.paceline.error.FunctionFailedException;
import dev.paceline.error.PacelineException;
import dev.paceline.error.ResourceExhaustedException;
import dev.paceline.ps.internal.wire.Report;
import dev.paceline.ps.internal.wire.Report.Outcome;
import dev.paceline.remote.internal.Codec;
import dev.paceline.remote.internal.Payload;
import dev.paceline.transport.internal.Failures;
import java.io.InterruptedIOException;
import java.nio.channels.ClosedByInterruptException;
import java.util.concurrent.CancellationException;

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
    PacelineException error =
        switch (thrown) {
          case PacelineException known -> known;
          case OutOfMemoryError _ ->
              new ResourceExhaustedException(
                  "a closure ran out of memory on " + worker + ": " + thrown.getMessage(), thrown);
          default ->
              new FunctionFailedException("a closure threw on " + worker + ": " + thrown, thrown);
        };
    return new Ending(
        Report.newBuilder().setOutcome(Outcome.FAILED).setFailure(Failures.encode(error, worker)),
        shippedCause(error));
  }

  /** Whether this is how code reacts to being interrupted, and so not an error of its own. */
  static boolean isInterruption(Throwable thrown) {
    return Failures.chain(thrown).stream()
        .anyMatch(
            each ->
                each instanceof InterruptedException
                    || each instanceof InterruptedIOException
                    || each instanceof ClosedByInterruptException
                    || each instanceof CancellationException
                    || each instanceof CancelledException);
  }

  // So that the caller can catch the cause by its class. Its text travels in any case.
  private static Payload shippedCause(PacelineException error) {
    try {
      return error.getCause() == null ? NO_VALUE : Codec.encode(error.getCause());
    } catch (RuntimeException _) {
      return NO_VALUE;
    }
  }
}
