/** Not API. */
@NullMarked
package dev.paceline.etcd.internal;

import org.jspecify.annotations.NullMarked;
