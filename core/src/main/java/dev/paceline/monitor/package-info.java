/** Shows what a job is doing: a dashboard, metrics, event files and {@code paceline status}. */
@NullMarked
package dev.paceline.monitor;

import org.jspecify.annotations.NullMarked;
