package dev.paceline.ps.internal.client;

import dev.paceline.strategy.internal.Update;
import dev.paceline.tensor.Tensor;
import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;

/** Where a variable's calls go: straight to the servers, or through the closure that is running. */
public interface VariableAccess {
  void readInto(List<RemoteVariable> variables, List<MemorySegment> targets);

  void write(RemoteVariable variable, Update update);

  default List<Tensor> read(List<RemoteVariable> variables) {
    List<MemorySegment> targets = new ArrayList<>();
    List<Tensor> values = new ArrayList<>();
    for (RemoteVariable variable : variables) {
      targets.add(TensorMemory.allocate(variable.byteSize()));
      values.add(TensorMemory.wrap(variable.dtype(), variable.shape(), targets.getLast()));
    }
    readInto(variables, targets);
    return List.copyOf(values);
  }
}
