package dev.paceline.ps.internal.coordinator;

import com.google.protobuf.ByteString;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.remote.internal.CodeSource;
import dev.paceline.remote.internal.Codec;
import dev.paceline.remote.internal.Payload;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import org.jspecify.annotations.Nullable;

/**
 * Packs functions for the workers, keeps what they may ask for later, and unpacks their results.
 */
final class Shipments {
  private final Catalog catalog;
  private final CodeSource code = new CodeSource(callersClasses());
  private final Map<Long, Payload> resources = new ConcurrentHashMap<>();
  private final AtomicLong nextResource = new AtomicLong();

  Shipments(Catalog catalog) {
    this.catalog = catalog;
  }

  Payload pack(Object function) {
    return Codec.encode(function, code::includeLoaderOf);
  }

  @Nullable Object unpack(Payload value) {
    return Codec.decode(value, code.loader(), catalog::bind);
  }

  long addResource(Object supplier) {
    long id = nextResource.getAndIncrement();
    resources.put(id, pack(supplier));
    return id;
  }

  void removeResource(long id) {
    resources.remove(id);
  }

  Payload resource(long id) {
    Payload supplier = resources.get(id);
    if (supplier == null) {
      throw new FailedPreconditionException("a closure used a per-worker value that is closed");
    }
    return supplier;
  }

  Payload code(ByteString request) {
    return code.answer(request);
  }

  private static ClassLoader callersClasses() {
    ClassLoader context = Thread.currentThread().getContextClassLoader();
    return context != null ? context : ClassLoader.getSystemClassLoader();
  }
}
