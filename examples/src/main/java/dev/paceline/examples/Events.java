package dev.paceline.examples;

import dev.paceline.data.Dataset;
import dev.paceline.train.Callback;
import dev.paceline.train.FitResult;

/** The JSON lines that {@link FashionMnist} prints for {@code paceline demo} to follow. */
final class Events {
  private Events() {}

  /** Says what a run of this many steps should apply, worked out from the data alone. */
  static void plan(Dataset data, long steps) {
    long batches = data.batchesPerEpoch();
    long examples = steps / batches * data.examples() + steps % batches * data.batchSize();
    print("plan", "\"steps\":" + steps + ",\"examples\":" + examples);
  }

  static void resumed(Callback.Resume resume) {
    print("resumed", "\"step\":" + resume.step());
  }

  static void progress(Callback.Step step) {
    String fields = "\"step\":" + step.step() + ",\"loss\":" + number(step.loss());
    print("progress", fields + ",\"time\":" + System.currentTimeMillis());
  }

  static void done(FitResult fit, double accuracy) {
    String counts = "\"steps\":" + fit.steps() + ",\"examples\":" + fit.examples();
    print("done", counts + ",\"accuracy\":" + number(accuracy));
  }

  private static String number(double value) {
    return Double.isFinite(value) ? Double.toString(value) : "null";
  }

  private static void print(String event, String fields) {
    System.out.println("{\"event\":\"" + event + "\"," + fields + "}");
  }
}
