package dev.paceline.ps.internal.server;

import dev.paceline.error.NotFoundException;
import dev.paceline.ps.internal.server.BufferPool.Buffer;
import dev.paceline.ps.internal.wire.PartRead;
import dev.paceline.ps.internal.wire.VariablePart;
import dev.paceline.strategy.internal.Cell;
import java.lang.foreign.MemorySegment;
import java.util.Collection;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;

/** The parts of variables that one server holds. Thread-safe. */
final class Parts {
  private record Key(String variable, int index) {}

  private final Map<Key, Part> parts = new ConcurrentHashMap<>();

  /** Creating a part again leaves it as it is, so that a coordinator can retry. */
  void create(VariablePart info, MemorySegment initial) {
    Part part = Part.create(info, initial);
    parts.putIfAbsent(new Key(part.name(), info.getIndex()), part);
  }

  void remove(String variable) {
    parts.keySet().removeIf(key -> key.variable().equals(variable));
  }

  Part get(String variable, int index) {
    Part part = parts.get(new Key(variable, index));
    if (part == null) {
      throw new NotFoundException("there is no variable '" + variable + "' on this server");
    }
    return part;
  }

  Collection<Part> all() {
    return parts.values();
  }

  /** Copies the values out, so that a slow or frozen reader holds no lock. */
  Buffer read(List<PartRead> reads, BufferPool buffers) {
    long total = 0;
    for (PartRead read : reads) {
      total += get(read.getVariable(), read.getPart()).cell().byteSize();
    }
    Buffer values = buffers.take(total);
    long offset = 0;
    for (PartRead read : reads) {
      Cell cell = get(read.getVariable(), read.getPart()).cell();
      cell.copyTo(values.bytes().asSlice(offset, cell.byteSize()));
      offset += cell.byteSize();
    }
    return values;
  }
}
