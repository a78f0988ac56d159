package dev.paceline.remote;

import dev.paceline.cluster.DeviceName;
import java.util.List;
import java.util.Locale;

/**
 * What one device holds.
 *
 * @param budget how many bytes its values may take
 * @param used how many they take
 * @param values how many there are
 * @param largest up to ten of them, the largest first
 */
public record MemoryReport(
    DeviceName device, long budget, long used, long values, List<Allocation> largest) {
  /**
   * One live value.
   *
   * @param name its shared name, or else its type and the class whose function made it
   */
  public record Allocation(String name, long bytes) {}

  /** Copies the list. */
  public MemoryReport {
    largest = List.copyOf(largest);
  }

  @Override
  public String toString() {
    StringBuilder text =
        new StringBuilder(
            String.format(
                Locale.ROOT,
                "%s holds %,d of %,d bytes in %,d values",
                device,
                used,
                budget,
                values));
    for (Allocation each : largest) {
      text.append(String.format(Locale.ROOT, "\n%,15d  %s", each.bytes(), each.name()));
    }
    return text.toString();
  }
}
