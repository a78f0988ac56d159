/**
 * Pipelines of examples, streamed or addressed by index. Start at {@link
 * dev.paceline.data.Dataset}.
 */
@NullMarked
package dev.paceline.data;

import org.jspecify.annotations.NullMarked;
