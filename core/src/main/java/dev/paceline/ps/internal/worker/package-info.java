/**
 * Not public API. The worker: it runs closures and commits their steps. Start at {@code
 * WorkerSession}.
 */
@NullMarked
package dev.paceline.ps.internal.worker;

import org.jspecify.annotations.NullMarked;
