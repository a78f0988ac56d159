package dev.paceline.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.Parameter;
import dev.paceline.tensor.Tensor;
import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;
import java.lang.ref.Cleaner;
import java.nio.ByteBuffer;
import org.jspecify.annotations.Nullable;

/**
 * One of a block's parameters, moved into memory that Java owns.
 *
 * <p>Each pass sees that memory through a new array. A new array has no gradient yet, so libtorch
 * adopts the one it computes, with nothing to zero or add to; and whatever a block derives from it
 * ends with the pass.
 */
final class Weight {
  private final Parameter parameter;
  private final boolean learnable;
  private final Shape shape;
  private final DataType dataType;
  private final MemorySegment memory;
  private final Tensor value;
  private Cleaner.@Nullable Cleanable loan;

  Weight(Parameter parameter) {
    NDArray initial = parameter.getArray();
    MemorySegment bytes = MemorySegment.ofBuffer(initial.toByteBuffer(true));
    this.parameter = parameter;
    this.learnable = parameter.requiresGradient();
    this.shape = initial.getShape();
    this.dataType = initial.getDataType();
    this.memory = TensorMemory.allocateNative(bytes.byteSize()).copyFrom(bytes);
    this.value = TensorMemory.wrap(Staging.dtype(dataType), Staging.shape(initial), memory);
  }

  /** Whether this is a parameter in Paceline's sense, rather than state. */
  boolean isLearnable() {
    return learnable;
  }

  Parameter.Type type() {
    Parameter.Type type = parameter.getType();
    return type == null ? Parameter.Type.OTHER : type;
  }

  MemorySegment memory() {
    return memory;
  }

  /** Returns a view that changes with the weight. */
  Tensor liveValue() {
    return value;
  }

  Tensor copyOfValue() {
    MemorySegment copy = TensorMemory.allocate(value.byteSize()).copyFrom(memory);
    return TensorMemory.wrap(value.dtype(), value.shape(), copy);
  }

  /** Gives the block this weight for one pass. */
  void enter(NDManager scope, boolean needsGradient) {
    NDArray array = scope.create(Staging.view(memory), shape, dataType);
    if (needsGradient) {
      if (loan != null) {
        loan.clean();
      }
      array.setRequiresGradient(true);
    }
    // A parameter takes a new array only when it has neither an array nor a shape.
    parameter.close();
    parameter.setShape(null);
    parameter.setArray(array);
  }

  /**
   * Returns a view of the gradient, good until the next one is asked for. The last is freed only
   * when nobody can reach it, since a replica may close while its gradients are being sent.
   */
  Tensor lendGradient() {
    NDManager owner = Torch.newManager();
    NDArray gradient = parameter.getArray().getGradient();
    gradient.attach(owner);
    ByteBuffer view = gradient.toByteBuffer(true);
    loan = Torch.CLEANER.register(view, owner::close);
    return TensorMemory.wrap(value.dtype(), value.shape(), MemorySegment.ofBuffer(view));
  }
}
