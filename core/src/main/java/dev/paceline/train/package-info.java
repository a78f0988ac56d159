/**
 * Training, evaluation and prediction. Start at {@link dev.paceline.train.Trainer}, and at {@link
 * dev.paceline.train.Model} to write a model by hand.
 */
@NullMarked
package dev.paceline.train;

import org.jspecify.annotations.NullMarked;
