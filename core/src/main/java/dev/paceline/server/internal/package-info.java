/** Not API. */
@NullMarked
package dev.paceline.server.internal;

import org.jspecify.annotations.NullMarked;
