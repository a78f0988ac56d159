/** Notices that a machine is about to be taken away, and the save that they call for. */
@NullMarked
package dev.paceline.preemption;

import org.jspecify.annotations.NullMarked;
