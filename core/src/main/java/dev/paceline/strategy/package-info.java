/** What the strategies share. Start at {@link dev.paceline.strategy.Strategy}. */
@NullMarked
package dev.paceline.strategy;

import org.jspecify.annotations.NullMarked;
