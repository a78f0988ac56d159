package dev.paceline.remote.internal.session;

import dev.paceline.data.Batch;
import dev.paceline.remote.LookupTable;
import dev.paceline.remote.TensorList;
import dev.paceline.remote.internal.Codec;
import dev.paceline.tensor.Tensor;
import java.lang.reflect.Array;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Collection;
import java.util.Collections;
import java.util.Deque;
import java.util.IdentityHashMap;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/** Estimates the bytes of data in a value. What other kinds of object hold is not seen. */
public final class Footprint {
  private static final long OBJECT_BYTES = 16;
  private static final int MAX_OBJECTS = 1 << 20;

  /** An internal value that knows its size. */
  public interface Sized {
    long byteSize();
  }

  private Footprint() {}

  static long of(@Nullable Object value) {
    if (value instanceof Tensor tensor) {
      return tensor.byteSize();
    }
    Set<Object> seen = Collections.newSetFromMap(new IdentityHashMap<>());
    Deque<Object> unmeasured = new ArrayDeque<>();
    Consumer<@Nullable Object> add =
        part -> {
          if (part != null && seen.size() < MAX_OBJECTS && seen.add(part)) {
            unmeasured.add(part);
          }
        };
    add.accept(value);
    long bytes = 0;
    while (!unmeasured.isEmpty()) {
      bytes += measure(unmeasured.remove(), add);
    }
    return bytes;
  }

  /** Whether it is small and cannot change, so that a copy is as good as the value. */
  static boolean isSmallConstant(@Nullable Object value) {
    return switch (value) {
      case null -> true;
      case Tensor tensor -> tensor.byteSize() <= 2048;
      case String text -> text.length() <= 1024;
      case Long _, Integer _, Double _, Float _, Boolean _ -> true;
      default -> false;
    };
  }

  private static long measure(Object value, Consumer<@Nullable Object> parts) {
    return switch (value) {
      case Tensor tensor -> tensor.byteSize();
      case TensorList list -> list.byteSize();
      case LookupTable table -> table.byteSize();
      case Sized sized -> sized.byteSize();
      case String text -> text.length();
      case byte[] _, boolean[] _ -> Array.getLength(value);
      case char[] _, short[] _ -> 2L * Array.getLength(value);
      case int[] _, float[] _ -> 4L * Array.getLength(value);
      case long[] _, double[] _ -> 8L * Array.getLength(value);
      default -> {
        open(value, parts);
        yield OBJECT_BYTES;
      }
    };
  }

  private static void open(Object value, Consumer<@Nullable Object> parts) {
    switch (value) {
      case Object[] elements -> Arrays.stream(elements).limit(MAX_OBJECTS).forEach(parts);
      case Collection<?> elements -> elements.stream().limit(MAX_OBJECTS).forEach(parts);
      case Map<?, ?> map -> {
        open(map.keySet(), parts);
        open(map.values(), parts);
      }
      case Optional<?> optional -> optional.ifPresent(parts);
      case Batch batch -> {
        batch.names().forEach(name -> parts.accept(batch.get(name)));
        batch.idListNames().forEach(name -> parts.accept(batch.idLists(name)));
      }
      case Record record -> Codec.componentsOf(record).forEach(parts);
      default -> {}
    }
  }
}
