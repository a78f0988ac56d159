/** How weights are stored. Start at {@link dev.paceline.checkpoint.Safetensors}. */
@NullMarked
package dev.paceline.checkpoint;

import org.jspecify.annotations.NullMarked;
