/**
 * Runs and transmits optimizers. Not a supported API. Start at {@link
 * dev.paceline.optim.internal.OptimizerState}.
 */
@NullMarked
package dev.paceline.optim.internal;

import org.jspecify.annotations.NullMarked;
