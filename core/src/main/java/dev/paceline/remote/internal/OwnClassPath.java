package dev.paceline.remote.internal;

import dev.paceline.error.FailedPreconditionException;
import dev.paceline.remote.internal.wire.JarDescription;
import java.io.IOException;
import java.net.URL;
import java.nio.file.Path;
import java.util.HashSet;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/** What a task was started with. Thread-safe. */
final class OwnClassPath {
  private final ClassLoader loader;
  private @Nullable Set<Long> stamps;

  OwnClassPath(ClassLoader loader) {
    this.loader = loader;
  }

  ClassLoader loader() {
    return loader;
  }

  synchronized Set<Long> stamps() throws IOException {
    if (stamps == null) {
      Set<Long> found = new HashSet<>();
      for (Path jar : Jars.of(loader)) {
        found.add(Jars.stamp(jar));
      }
      stamps = found;
    }
    return stamps;
  }

  /**
   * Whether a client's jar has native code that is not here.
   *
   * @throws FailedPreconditionException if it is here in another version
   */
  boolean lacksNativeCodeOf(JarDescription jar) throws IOException {
    boolean lacks = false;
    for (var entry : jar.getNativeEntriesMap().entrySet()) {
      URL here = loader.getResource(entry.getKey());
      if (here == null) {
        lacks = true;
      } else if (Jars.crc(here) != entry.getValue()) {
        throw new FailedPreconditionException(
            "the client's %s has another version of the native code in %s, on this task's class path: use one version on both"
                .formatted(Jars.fileName(jar.getPath()), here));
      }
    }
    return lacks;
  }
}
