/** Not API. */
@NullMarked
package dev.paceline.cluster.internal;

import org.jspecify.annotations.NullMarked;
