/**
 * Direct calls. A {@code Caller} makes them, on the client or in a function on a task. It finds
 * tasks in a {@code Locator} and reaches each by a {@code Route}. The {@code Hosted} classes are
 * the task's side. A call has a link and a thread to itself, so nested calls cannot starve.
 */
@NullMarked
package dev.paceline.remote.internal.session;

import org.jspecify.annotations.NullMarked;
