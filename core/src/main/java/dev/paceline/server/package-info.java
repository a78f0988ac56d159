/**
 * The task process, which hosts a worker or a parameter server: see {@link
 * dev.paceline.server.TaskServer}.
 */
@NullMarked
package dev.paceline.server;

import org.jspecify.annotations.NullMarked;
