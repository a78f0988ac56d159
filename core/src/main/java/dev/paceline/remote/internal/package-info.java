/**
 * How values and code travel, whatever the transport. Not for use outside Paceline.
 *
 * <p>Start at {@code Codec} for values, and at {@code CodeHost} for the classes that they need.
 */
@NullMarked
package dev.paceline.remote.internal;

import org.jspecify.annotations.NullMarked;
