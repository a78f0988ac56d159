package dev.paceline.data;

import dev.paceline.error.CancelledException;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/** A stream of elements, for one thread at a time. After an error it goes on with the next. */
interface Cursor extends AutoCloseable {
  /** Returns the next element; at the end, and from then on, null. */
  @Nullable Batch next();

  @Override
  void close();

  /** A cursor that owns nothing but its input. */
  static Cursor over(Cursor input, Supplier<@Nullable Batch> next) {
    return new Cursor() {
      @Override
      public @Nullable Batch next() {
        return next.get();
      }

      @Override
      public void close() {
        input.close();
      }
    };
  }

  /** Called where elements originate, so that no loop over them outlasts an interrupt. */
  static void checkInterrupt() {
    if (Thread.currentThread().isInterrupted()) {
      throw new CancelledException("interrupted while reading a dataset");
    }
  }
}
