/**
 * Training on parameter servers; unsupported. Start at {@link
 * dev.paceline.train.internal.ps.ServerBackend}. Classes named {@code Worker...} run on workers.
 */
@NullMarked
package dev.paceline.train.internal.ps;

import org.jspecify.annotations.NullMarked;
