/** Not public API. How the coordinator and the workers reach variables on the servers. */
@NullMarked
package dev.paceline.ps.internal.client;

import org.jspecify.annotations.NullMarked;
