/** The workloads of {@code paceline bench}. Start at {@link dev.paceline.bench.Bench}. */
@NullMarked
package dev.paceline.bench;

import org.jspecify.annotations.NullMarked;
