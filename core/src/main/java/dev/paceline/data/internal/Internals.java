package dev.paceline.data.internal;

import dev.paceline.data.Batch;
import dev.paceline.data.Dataset;
import dev.paceline.data.DatasetIterator;
import dev.paceline.error.InternalException;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;

/** Calls the members of {@link Dataset} that other packages need and that are not API. */
public final class Internals {
  private static final MethodHandle ORDER = find("order", DataOrder.class);
  private static final MethodHandle SHARES =
      find("shares", DatasetIterator.class, long.class, int.class, int.class);

  private Internals() {}

  /**
   * Iterates over one share of each element, which may be empty, if possible without reading the
   * others.
   */
  @SuppressWarnings("unchecked") // It is the method's declared type.
  public static DatasetIterator<Batch> shares(Dataset dataset, long epoch, int part, int parts) {
    return (DatasetIterator<Batch>) call(SHARES, dataset, epoch, part, parts);
  }

  static DataOrder order(Dataset dataset) {
    return (DataOrder) call(ORDER, dataset);
  }

  private static Object call(MethodHandle method, Object... arguments) {
    try {
      return method.invokeWithArguments(arguments);
    } catch (RuntimeException | Error e) {
      throw e;
    } catch (Throwable e) {
      throw new InternalException("cannot inspect a dataset", e);
    }
  }

  private static MethodHandle find(String name, Class<?> result, Class<?>... parameters) {
    try {
      return MethodHandles.privateLookupIn(Dataset.class, MethodHandles.lookup())
          .findVirtual(Dataset.class, name, MethodType.methodType(result, parameters));
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("Dataset does not match Internals", e);
    }
  }
}
