package dev.paceline.strategy;

import dev.paceline.data.Dataset;
import java.io.Serializable;

/** Builds one worker's dataset, on that worker. It may read variables, but not create them. */
@FunctionalInterface
public interface DatasetFunction extends Serializable {
  Dataset apply(InputContext input) throws Exception;
}
