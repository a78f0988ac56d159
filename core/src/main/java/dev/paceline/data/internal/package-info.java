/** What other packages need from datasets. Not API. */
@NullMarked
package dev.paceline.data.internal;

import org.jspecify.annotations.NullMarked;
