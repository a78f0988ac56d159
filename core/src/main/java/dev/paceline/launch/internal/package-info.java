/** Child JVMs. Not public API. Start at {@link dev.paceline.launch.internal.Supervisor}. */
@NullMarked
package dev.paceline.launch.internal;

import org.jspecify.annotations.NullMarked;
