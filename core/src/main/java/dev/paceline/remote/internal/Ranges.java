package dev.paceline.remote.internal;

import dev.paceline.error.InternalException;
import dev.paceline.error.PacelineException;
import dev.paceline.remote.internal.wire.Fetch;
import dev.paceline.remote.internal.wire.Range;
import dev.paceline.transport.internal.Failures;
import java.util.function.Function;

/** Cuts payloads into messages of bounded size. A {@link Fetcher} puts them together again. */
public final class Ranges {
  private static final int RANGE_BYTES = 1 << 20;

  private Ranges() {}

  /** The range of the payload that starts at this offset. */
  public static Range of(long id, Payload whole, long offset) {
    return Range.newBuilder()
        .setId(id)
        .setTotalBytes(whole.size())
        .setBytes(whole.read(offset, RANGE_BYTES))
        .build();
  }

  /** Answers a fetch with the range of its subject, or with why there is none. */
  public static Range answer(Fetch fetch, Function<Fetch, Payload> subjects) {
    PacelineException error;
    try {
      return of(fetch.getId(), subjects.apply(fetch), fetch.getOffset());
    } catch (PacelineException e) {
      error = e;
    } catch (RuntimeException e) {
      error = new InternalException("could not answer a task's request: " + e, e);
    }
    return Range.newBuilder().setId(fetch.getId()).setFailure(Failures.encode(error)).build();
  }
}
