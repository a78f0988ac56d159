package dev.paceline.remote;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.DType;
import dev.paceline.tensor.Shape;
import dev.paceline.tensor.Tensor;
import java.util.List;
import org.junit.jupiter.api.Test;

class TensorListTest {
  private static final Tensor MATRIX = Tensor.of(new float[] {1, 2, 3, 4}, 2, 2);
  private static final Tensor ROW = Tensor.of(new float[] {5, 6});

  @Test
  void changesLeaveTheOriginalAlone() {
    TensorList list = TensorList.fromTensor(MATRIX);

    assertThat(list.elementShape()).contains(Shape.of(2));
    assertThat(list.push(ROW).last()).isEqualTo(ROW);
    assertThat(list.set(0, ROW).pop().stack()).isEqualTo(ROW.reshape(1, 2));
    assertThat(list.pop().pop().stack().shape()).isEqualTo(Shape.of(0, 2));
    assertThat(list.stack()).isEqualTo(MATRIX);
  }

  @Test
  void unsetItemsAreZerosOnceTheShapeIsKnown() {
    TensorList list = TensorList.reserve(DType.FLOAT32, 2);

    assertThatThrownBy(() -> list.get(0)).isInstanceOf(InvalidArgumentException.class);
    assertThat(list.withElementShape(Shape.of(2)).get(0)).isEqualTo(Tensor.zeros(2));
  }

  @Test
  void whatDoesNotFitIsRefused() {
    TensorList list = TensorList.fromTensor(MATRIX);
    List<Runnable> mistakes =
        List.of(
            () -> list.push(MATRIX),
            () -> list.push(ROW.cast(DType.INT64)),
            () -> list.get(2),
            () -> list.set(-1, ROW),
            () -> list.withMaxSize(1),
            () -> list.withElementShape(Shape.of(3)),
            () -> TensorList.empty(DType.FLOAT32).pop(),
            () -> TensorList.empty(DType.FLOAT32).push(ROW).push(MATRIX).stack(),
            () -> TensorList.reserve(DType.FLOAT32, -1),
            () -> TensorList.reserve(DType.FLOAT32, Integer.MAX_VALUE),
            () -> TensorList.fromTensor(Tensor.scalar(1f)));

    assertThat(mistakes)
        .allSatisfy(
            each -> assertThatThrownBy(each::run).isInstanceOf(InvalidArgumentException.class));
  }
}
