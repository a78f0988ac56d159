package dev.paceline.strategy.internal;

import dev.paceline.tensor.Tensor;

/** One change to a variable. The operand has the variable's type and shape. */
public record Update(Operation operation, Tensor operand) {}
