/** A job's rendezvous in etcd. Start at {@link dev.paceline.etcd.Etcd}. */
@NullMarked
package dev.paceline.etcd;

import org.jspecify.annotations.NullMarked;
