/**
 * Who is in a cluster and where they listen. Start at {@link dev.paceline.cluster.ClusterSpec};
 * {@link dev.paceline.cluster.ClusterResolver#fromEnvironment()} reads one from the environment.
 */
@NullMarked
package dev.paceline.cluster;

import org.jspecify.annotations.NullMarked;
