/** Files by URI. Start at {@link dev.paceline.storage.Storage}. */
@NullMarked
package dev.paceline.storage;

import org.jspecify.annotations.NullMarked;
