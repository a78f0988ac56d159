package dev.paceline.data.internal;

import dev.paceline.data.Batch;
import dev.paceline.data.Column;
import dev.paceline.data.Dataset;
import dev.paceline.data.DatasetIterator;
import dev.paceline.error.InternalException;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.util.List;

/**
 * Calls the members of {@link Dataset} and {@link Column} that other packages need and that are not
 * API.
 */
public final class Internals {
  private static final MethodHandle ORDER = find(Dataset.class, "order");
  private static final MethodHandle SHARES =
      find(Dataset.class, "shares", long.class, int.class, int.class);
  private static final MethodHandle SPECS = find(Column.class, "specs", Column[].class);

  private Internals() {}

  /**
   * Iterates over one share of each element, which may be empty, if possible without reading the
   * others.
   */
  @SuppressWarnings("unchecked") // It is the method's declared type.
  public static DatasetIterator<Batch> shares(Dataset dataset, long epoch, int part, int parts) {
    return (DatasetIterator<Batch>) call(SHARES, dataset, epoch, part, parts);
  }

  /** What the columns say, once they are found fit to read together. */
  @SuppressWarnings("unchecked") // It is the method's declared type.
  public static List<ColumnSpec> specs(Column... columns) {
    return (List<ColumnSpec>) call(SPECS, (Object) columns);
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

  private static MethodHandle find(Class<?> owner, String name, Class<?>... parameters) {
    try {
      return MethodHandles.privateLookupIn(owner, MethodHandles.lookup())
          .unreflect(owner.getDeclaredMethod(name, parameters))
          .asFixedArity();
    } catch (ReflectiveOperationException e) {
      throw new LinkageError(owner.getName() + " does not match Internals", e);
    }
  }
}
