package dev.paceline.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.pytorch.engine.PtSymbolBlock;
import java.nio.ByteBuffer;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;

/**
 * A TorchScript module. It keeps its own tensors, so each pass points them at the weights' memory.
 */
final class ScriptNetwork implements Network {
  private final PtSymbolBlock module;
  private final boolean assignsBuffers;
  private final Map<String, Weight> weights = new TreeMap<>();
  private NDList tensors;

  ScriptNetwork(PtSymbolBlock module, ScriptCode code, NDManager manager) {
    this.module = module;
    this.assignsBuffers = code.assignsBuffers();
    this.tensors = Torch.tensorsOf(module, manager);
    Weight.Role[] roles =
        tensors.stream().map(array -> role(array, code.buffers())).toArray(Weight.Role[]::new);
    // Tied weights are one tensor under several names. Marking it at the first shows at the others.
    tensors.forEach(array -> array.setRequiresGradient(false));
    for (int i = 0; i < tensors.size(); i++) {
      NDArray array = tensors.get(i);
      if (!Torch.requiresGradient(array)) {
        weights.put(array.getName(), new Weight(roles[i], new TensorSlot(i)));
        array.setRequiresGradient(array.getDataType().isFloating());
      }
    }
  }

  @Override
  public Map<String, Weight> weights() {
    return weights;
  }

  @Override
  public void begin(NDManager scope) {
    tensors = Torch.tensorsOf(module, scope);
  }

  @Override
  public NDList train(NDManager scope, NDList inputs, NDList labels) {
    NDList outputs = Torch.run(module, inputs, true);
    if (assignsBuffers) {
      tensors = Torch.tensorsOf(module, scope);
    }
    return outputs;
  }

  @Override
  public NDList predict(NDManager scope, NDList inputs) {
    return Torch.run(module, inputs, false);
  }

  private static Weight.Role role(NDArray array, Set<String> buffers) {
    String attribute = array.getName().substring(array.getName().lastIndexOf('.') + 1);
    if (Torch.requiresGradient(array)) {
      return Weight.Role.PARAMETER;
    }
    if (!buffers.contains(attribute)) {
      return Weight.Role.CONSTANT;
    }
    return switch (attribute) {
      case "running_mean" -> Weight.Role.RUNNING_MEAN;
      case "running_var" -> Weight.Role.RUNNING_VARIANCE;
      case "num_batches_tracked" -> Weight.Role.COUNTER;
      default -> Weight.Role.OTHER_STATE;
    };
  }

  private final class TensorSlot implements Weight.Slot {
    private final int position;

    TensorSlot(int position) {
      this.position = position;
    }

    @Override
    public NDArray array() {
      return tensors.get(position);
    }

    @Override
    public void fill(NDManager scope, ByteBuffer value, boolean needsGradient) {
      NDArray array = array();
      array.set(value);
      array.setRequiresGradient(needsGradient);
      if (needsGradient) {
        Torch.zeroGradient(array);
      }
    }
  }
}
