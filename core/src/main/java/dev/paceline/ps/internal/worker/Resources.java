package dev.paceline.ps.internal.worker;

import static java.util.Objects.requireNonNull;

import dev.paceline.error.FunctionFailedException;
import dev.paceline.error.PacelineException;
import dev.paceline.ps.internal.wire.Fetch;
import dev.paceline.remote.RemoteSupplier;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** The per-worker values that closures have asked for so far. */
final class Resources implements AutoCloseable {
  private static final Logger LOG = LoggerFactory.getLogger(Resources.class);

  private final JobContext job;
  private final Map<Long, Object> built = new LinkedHashMap<>();

  Resources(JobContext job) {
    this.job = job;
  }

  // Not computeIfAbsent: building one resource may ask for another.
  synchronized Object get(long id) {
    Object value = built.get(id);
    if (value == null) {
      value = build(id);
      built.put(id, value);
    }
    return value;
  }

  synchronized void release(long id) {
    if (built.remove(id) instanceof AutoCloseable value) {
      try {
        value.close();
      } catch (Exception e) {
        LOG.warn("A per-worker value on {} failed to close", job.task(), e);
      }
    }
  }

  @Override
  public synchronized void close() {
    List.copyOf(built.keySet()).reversed().forEach(this::release);
  }

  private Object build(long id) {
    RemoteSupplier<?> supplier =
        (RemoteSupplier<?>)
            requireNonNull(
                job.decode(job.fetch(Fetch.newBuilder().setResource(id)), ClosureRun::current));
    try {
      return requireNonNull(supplier.get(), "its supplier returned null");
    } catch (PacelineException e) {
      throw e;
    } catch (Exception e) {
      throw new FunctionFailedException(
          "a per-worker value could not be built on " + job.task() + ": " + e, job.task(), e);
    }
  }
}
