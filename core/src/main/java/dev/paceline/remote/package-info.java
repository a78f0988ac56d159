/**
 * Functions that run in another process. Start at {@link dev.paceline.remote.RemoteSupplier}, which
 * says what travels with one.
 */
@NullMarked
package dev.paceline.remote;

import org.jspecify.annotations.NullMarked;
