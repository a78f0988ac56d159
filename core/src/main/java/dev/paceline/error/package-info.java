/** The exception family. Start at {@link dev.paceline.error.PacelineException}. */
@NullMarked
package dev.paceline.error;

import org.jspecify.annotations.NullMarked;
