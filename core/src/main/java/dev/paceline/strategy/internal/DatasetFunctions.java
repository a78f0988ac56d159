package dev.paceline.strategy.internal;

import dev.paceline.data.Dataset;
import dev.paceline.error.CancelledException;
import dev.paceline.error.InputFailedException;
import dev.paceline.error.UnavailableException;
import dev.paceline.strategy.DatasetFunction;
import dev.paceline.strategy.InputContext;
import java.util.Objects;

/** Calls users' dataset functions in the same way under every strategy. */
public final class DatasetFunctions {
  private DatasetFunctions() {}

  /**
   * Builds this worker's dataset.
   *
   * @throws InputFailedException if the function throws, creates a variable or returns nothing
   */
  public static Dataset call(DatasetFunction function, InputContext input) {
    try {
      return Objects.requireNonNull(
          Replicas.inDatasetFunction(() -> function.apply(input)), "it returned no dataset");
    } catch (UnavailableException | CancelledException e) {
      throw e; // Not the function's fault.
    } catch (Exception e) {
      throw new InputFailedException(
          "the dataset of worker %d could not be built: %s".formatted(input.workerIndex(), e), e);
    }
  }
}
