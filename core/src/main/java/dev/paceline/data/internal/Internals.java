package dev.paceline.data.internal;

import dev.paceline.data.Dataset;
import dev.paceline.error.InternalException;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/** Calls the members of {@link Dataset} that other packages need and that are not API. */
public final class Internals {
  private static final MethodHandle ORDER = find("order", DataOrder.class);
  private static final MethodHandle IS_REPEATABLE = find("isRepeatable", boolean.class);
  private static final MethodHandle IS_DENSE = find("isDense", boolean.class);

  private Internals() {}

  /** Whether every process that iterates over it sees the same order, given pure functions. */
  public static boolean isRepeatable(Dataset dataset) {
    return (boolean) call(IS_REPEATABLE, dataset);
  }

  /** Whether reading it by index gives the batches that an iterator gives, and as quickly. */
  public static boolean isDense(Dataset dataset) {
    return (boolean) call(IS_DENSE, dataset);
  }

  static DataOrder order(Dataset dataset) {
    return (DataOrder) call(ORDER, dataset);
  }

  private static Object call(MethodHandle method, Dataset dataset) {
    try {
      return method.invoke(dataset);
    } catch (RuntimeException | Error e) {
      throw e;
    } catch (Throwable e) {
      throw new InternalException("cannot inspect a dataset", e);
    }
  }

  private static MethodHandle find(String name, Class<?> result) {
    try {
      return MethodHandles.privateLookupIn(Dataset.class, MethodHandles.lookup())
          .findVirtual(Dataset.class, name, MethodType.methodType(result));
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("Dataset does not match Internals", e);
    }
  }
}
