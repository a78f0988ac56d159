/**
 * Distributed training that keeps going when machines die. Start at {@link dev.paceline.Paceline}.
 */
@NullMarked
package dev.paceline;

import org.jspecify.annotations.NullMarked;
