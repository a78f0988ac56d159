/** Where the tasks of a job meet and agree. Start at {@link dev.paceline.rendezvous.Rendezvous}. */
@NullMarked
package dev.paceline.rendezvous;

import org.jspecify.annotations.NullMarked;
