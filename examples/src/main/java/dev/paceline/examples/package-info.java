/** Programs to copy. Start at {@link dev.paceline.examples.FashionMnist}. */
@NullMarked
package dev.paceline.examples;

import org.jspecify.annotations.NullMarked;
