/** How notices are heard, passed on and answered. Not API. */
@NullMarked
package dev.paceline.preemption.internal;

import org.jspecify.annotations.NullMarked;
