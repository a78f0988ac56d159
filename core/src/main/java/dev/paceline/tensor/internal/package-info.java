/**
 * The memory behind tensors and the loops that run on it. Not a supported API. Start at {@link
 * dev.paceline.tensor.internal.Kernels}.
 */
@NullMarked
package dev.paceline.tensor.internal;

import org.jspecify.annotations.NullMarked;
