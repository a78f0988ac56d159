/** Trains DJL blocks on libtorch. Start at {@link dev.paceline.djl.DjlModel}. */
@NullMarked
package dev.paceline.djl;

import org.jspecify.annotations.NullMarked;
