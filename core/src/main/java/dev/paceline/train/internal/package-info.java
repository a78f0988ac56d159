/**
 * What every strategy's training loop shares; unsupported. Start at {@link
 * dev.paceline.train.internal.Backend}.
 */
@NullMarked
package dev.paceline.train.internal;

import org.jspecify.annotations.NullMarked;
