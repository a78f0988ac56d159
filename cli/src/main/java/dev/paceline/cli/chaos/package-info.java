/**
 * What {@code paceline chaos} runs. It is not API. Start at {@link dev.paceline.cli.chaos.Chaos}.
 */
@NullMarked
package dev.paceline.cli.chaos;

import org.jspecify.annotations.NullMarked;
