/**
 * Asynchronous training on parameter servers. Start at {@link
 * dev.paceline.ps.ParameterServerStrategy}.
 */
@NullMarked
package dev.paceline.ps;

import org.jspecify.annotations.NullMarked;
