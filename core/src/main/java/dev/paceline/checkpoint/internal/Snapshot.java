package dev.paceline.checkpoint.internal;

import dev.paceline.optim.internal.OptimizerState;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Tensor;
import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;
import java.net.URI;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;

/**
 * A copy of one process's variables and optimizer state. Its memory serves one save after another,
 * because touching fresh pages takes several times as long as the copy that training waits for.
 */
public final class Snapshot {
  private record Column(String name, DType dtype, MemorySegment live) {}

  private record Key(String variable, long firstRow, String column, long bytes) {}

  private record Copy(Slice slice, Map<String, Tensor> columns, Map<String, Long> updates) {}

  private final Map<Key, MemorySegment> memory = new HashMap<>();
  private final List<Copy> copies = new ArrayList<>();

  /** Returns the work of allocating what {@link #take} will need. It may run beside updates. */
  public Runnable reservation(List<Slice> slices) {
    List<Key> keys = new ArrayList<>();
    slices.forEach(slice -> columns(slice).forEach(column -> keys.add(key(slice, column))));
    return () -> {
      synchronized (this) {
        keys.forEach(this::memoryFor);
      }
    };
  }

  /** Copies the slices, which nothing may update meanwhile, over the earlier copy. */
  public synchronized void take(List<Slice> slices) {
    copies.clear();
    Set<Key> used = new HashSet<>();
    for (Slice slice : slices) {
      Map<String, Tensor> tensors = new TreeMap<>();
      for (Column column : columns(slice)) {
        Key key = key(slice, column);
        used.add(key);
        MemorySegment copy = memoryFor(key).copyFrom(column.live());
        tensors.put(column.name(), TensorMemory.wrap(column.dtype(), slice.shape(), copy));
      }
      Map<String, Long> updates = new HashMap<>();
      slice.memory().states().forEach(state -> updates.put(state.ruleName(), state.updates()));
      copies.add(new Copy(slice, tensors, updates));
    }
    memory.keySet().retainAll(used);
  }

  /** Puts the copy into a checkpoint, as the file of this writer. */
  public synchronized Contents write(URI checkpoint, String writer) {
    if (copies.isEmpty()) {
      return Contents.EMPTY;
    }
    String file = writer + ".safetensors";
    Map<String, Tensor> tensors = new HashMap<>();
    List<Entry> entries = new ArrayList<>();
    for (Copy copy : copies) {
      Slice slice = copy.slice();
      Map<String, String> names = new HashMap<>();
      copy.columns()
          .forEach(
              (column, tensor) -> {
                String name = slice.label() + (column.equals(Entry.VALUE) ? "" : "#" + column);
                // A user's variable may be called anything, even what a slot is called.
                while (name.equals(SafetensorsHeader.METADATA) || tensors.containsKey(name)) {
                  name += "~";
                }
                tensors.put(name, tensor);
                names.put(column, name);
              });
      var part = new Entry.Part(slice.firstRow(), slice.endRow(), file, names, copy.updates());
      entries.add(Entry.dense(slice.name(), slice.dtype(), slice.wholeShape(), part));
    }
    DataFile written = DataFile.put(checkpoint, file, SafetensorsWriter.of(tensors, Map.of()));
    return new Contents(List.of(written), entries);
  }

  private MemorySegment memoryFor(Key key) {
    return memory.computeIfAbsent(key, _ -> TensorMemory.allocateNative(key.bytes()));
  }

  private static Key key(Slice slice, Column column) {
    return new Key(slice.name(), slice.firstRow(), column.name(), column.live().byteSize());
  }

  private static List<Column> columns(Slice slice) {
    List<Column> columns = new ArrayList<>();
    columns.add(new Column(Entry.VALUE, slice.dtype(), slice.memory().value()));
    for (OptimizerState state : slice.memory().states()) {
      state
          .slots()
          .forEach(
              (slot, live) ->
                  columns.add(
                      new Column(Entry.column(state.ruleName(), slot), state.slotType(), live)));
    }
    return columns;
  }
}
