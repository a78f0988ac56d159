/** How tasks prove who they are: see {@link dev.paceline.transport.Credentials}. */
@NullMarked
package dev.paceline.transport;

import org.jspecify.annotations.NullMarked;
