/**
 * Not public API. Connects the {@code Scheduler} to real workers and servers. Start at {@code
 * Dispatcher}.
 */
@NullMarked
package dev.paceline.ps.internal.coordinator;

import org.jspecify.annotations.NullMarked;
