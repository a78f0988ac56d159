/**
 * Update rules and learning-rate schedules, as plain values. Start at {@link
 * dev.paceline.optim.Optimizer}.
 */
@NullMarked
package dev.paceline.optim;

import org.jspecify.annotations.NullMarked;
