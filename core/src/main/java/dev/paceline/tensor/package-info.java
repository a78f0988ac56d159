/** Immutable n-dimensional values. Start at {@link dev.paceline.tensor.Tensor}. */
@NullMarked
package dev.paceline.tensor;

import org.jspecify.annotations.NullMarked;
