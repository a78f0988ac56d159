/**
 * The data plane. Start at {@link dev.paceline.collective.internal.Mesh}, which connects a group,
 * and {@link dev.paceline.collective.internal.Communicator}, which runs collectives in it. Not
 * public API.
 */
@NullMarked
package dev.paceline.collective.internal;

import org.jspecify.annotations.NullMarked;
