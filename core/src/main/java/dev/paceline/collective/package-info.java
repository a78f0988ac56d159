/** Collectives and mirrored training. Start at {@code CollectiveGroup} for the former. */
@NullMarked
package dev.paceline.collective;

import org.jspecify.annotations.NullMarked;
