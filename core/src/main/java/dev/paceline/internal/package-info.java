/** Small tools that every package may use. Not API. */
@NullMarked
package dev.paceline.internal;

import org.jspecify.annotations.NullMarked;
