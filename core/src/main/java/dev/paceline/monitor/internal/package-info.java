/** Not API. {@link dev.paceline.monitor.internal.Recorder} is the model, and the rest its views. */
@NullMarked
package dev.paceline.monitor.internal;

import org.jspecify.annotations.NullMarked;
