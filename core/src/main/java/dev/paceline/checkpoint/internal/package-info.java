/** Not public API. The stored format, and what a strategy implements to be saved and restored. */
@NullMarked
package dev.paceline.checkpoint.internal;

import org.jspecify.annotations.NullMarked;
