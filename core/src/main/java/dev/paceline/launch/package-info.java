/** Clusters on one machine. Start at {@link dev.paceline.launch.LocalCluster}. */
@NullMarked
package dev.paceline.launch;

import org.jspecify.annotations.NullMarked;
