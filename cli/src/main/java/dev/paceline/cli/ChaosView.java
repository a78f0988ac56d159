package dev.paceline.cli;

import com.fasterxml.jackson.databind.node.JsonNodeFactory;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.paceline.cli.chaos.Chaos;
import dev.paceline.cli.chaos.Fault;
import dev.paceline.cli.chaos.Outcome;
import dev.paceline.cluster.TaskId;
import dev.paceline.launch.internal.OutputLine;
import java.io.PrintStream;
import java.util.Locale;

/** Prints a run of {@code paceline chaos}, as text or as one JSON object on each line. */
record ChaosView(PrintStream out, boolean json, boolean verbose) implements Chaos.Observer {
  @Override
  public void struck(int number, Fault fault, TaskId victim, long step) {
    long millis = fault.length().toMillis();
    if (json) {
      out.println(
          event("fault")
              .put("number", number)
              .put("kind", word(fault.kind()))
              .put("role", word(fault.role()))
              .put("task", victim.toString())
              .put("millis", millis)
              .put("step", step));
    } else {
      out.printf(
          Locale.ROOT,
          "%4d  step %-9d %-7s %s (%s)%s%n",
          number,
          step,
          word(fault.kind()),
          victim,
          word(fault.role()),
          millis == 0 ? "" : " for " + millis + " ms");
    }
  }

  @Override
  public void output(OutputLine line) {
    if (verbose) {
      System.err.println(line.prefixed());
    }
  }

  void summary(Outcome outcome, long seed) {
    if (json) {
      out.println(toJson(outcome).put("seed", seed));
      return;
    }
    out.printf(
        Locale.ROOT,
        "%nSurvived %d of %d faults in %d s, with seed %d.%n",
        outcome.survived(),
        outcome.faults(),
        outcome.time().toSeconds(),
        seed);
    out.printf(
        Locale.ROOT,
        "Trained for %.0f%% of that time: %,d steps. The longest stall was %,d ms.%n",
        100 * outcome.trainingShare(),
        outcome.steps(),
        outcome.longestStall().toMillis());
    outcome.violations().forEach((kind, evidence) -> out.println(kind + ": " + evidence + "."));
    outcome.breakdown().ifPresent(why -> out.println("BROKE DOWN: " + why + "."));
    if (outcome.passed()) {
      out.println("No acknowledged step was lost, and none was applied twice or in part.");
    }
  }

  private static ObjectNode toJson(Outcome outcome) {
    ObjectNode done =
        event("done")
            .put("passed", outcome.passed())
            .put("faults", outcome.faults())
            .put("survived", outcome.survived())
            .put("steps", outcome.steps())
            .put("millis", outcome.time().toMillis())
            .put("trainingShare", outcome.trainingShare())
            .put("longestStallMillis", outcome.longestStall().toMillis());
    ObjectNode violations = done.putObject("violations");
    outcome.violations().forEach((kind, evidence) -> violations.put(word(kind), evidence));
    outcome.breakdown().ifPresent(why -> done.put("breakdown", why));
    return done;
  }

  private static ObjectNode event(String name) {
    return JsonNodeFactory.instance.objectNode().put("event", name);
  }

  private static String word(Enum<?> value) {
    return value.name().toLowerCase(Locale.ROOT);
  }
}
