/**
 * Not public API. Calls go by gRPC from a {@code Peer} to an {@code Endpoint}; bulk bytes go over
 * direct {@code Links}.
 */
@NullMarked
package dev.paceline.transport.internal;

import org.jspecify.annotations.NullMarked;
