/** Not public API. The memory of embedding tables, and what all strategies' tables share. */
@NullMarked
package dev.paceline.strategy.internal.table;

import org.jspecify.annotations.NullMarked;
