package dev.paceline.train.internal;

import dev.paceline.tensor.Tensor;
import dev.paceline.train.LossSum;
import dev.paceline.train.StateUpdate;
import java.util.Map;

/**
 * The outcome of running a batch in training mode.
 *
 * @param gradients a dense one for each trainable parameter, sorted by name. They are lent: read
 *     them before the next pass, never write to them, and never hand them to a user
 * @param state changes for some or all of the state, sorted by name
 */
public record Pass(LossSum loss, Map<String, Tensor> gradients, Map<String, StateUpdate> state) {}
