package dev.paceline.tensor;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;

import dev.paceline.error.CancelledException;
import java.util.Arrays;
import java.util.List;
import java.util.LongSummaryStatistics;
import java.util.SplittableRandom;
import java.util.stream.IntStream;
import net.jqwik.api.Arbitraries;
import net.jqwik.api.Arbitrary;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.Provide;
import net.jqwik.api.constraints.IntRange;
import org.junit.jupiter.api.Test;

/** The properties use small whole numbers, on which every type and order of addition is exact. */
class TensorMathTest {
  @Provide
  Arbitrary<DType> wideTypes() {
    return Arbitraries.of(DType.FLOAT32, DType.FLOAT64, DType.INT32, DType.INT64);
  }

  @Provide
  Arbitrary<Integer> aroundATile() {
    return Arbitraries.of(0, 1, 3, 17, 129, 150);
  }

  @Property(seed = "8", tries = 200)
  void broadcastingMatchesIndexArithmetic(@ForAll("wideTypes") DType dtype, @ForAll long seed) {
    SplittableRandom random = new SplittableRandom(seed);
    long[] dims = random.longs(random.nextInt(5), 1, 7).toArray();
    Tensor a = whole(dtype, seed, narrowed(dims, random));
    Tensor b = whole(dtype, seed + 1, narrowed(dims, random));

    Tensor difference = a.sub(b);

    long[] x = a.toLongArray();
    long[] y = b.toLongArray();
    Shape shape = difference.shape();
    long[] expected = new long[(int) shape.size()];
    Arrays.setAll(expected, i -> x[source(i, shape, a.shape())] - y[source(i, shape, b.shape())]);
    assertThat(difference.toLongArray()).isEqualTo(expected);
    assertThat(a.lessThan(b)).isEqualTo(difference.lessThan(0));
  }

  @Property(seed = "9", tries = 100)
  void reductionsMatchPlainLoops(
      @ForAll("wideTypes") DType dtype,
      @ForAll @IntRange(min = 1, max = 2500) int large,
      @ForAll @IntRange(min = 1, max = 3) int small,
      @ForAll boolean alongLarge) {
    int length = alongLarge ? large : small;
    int inner = alongLarge ? small : large;
    Tensor t = whole(dtype, large, 2, length, inner);
    long[] values = t.toLongArray();
    long[] sums = t.sum(1).toLongArray();
    long[] largest = t.max(1).toLongArray();
    long[] smallest = t.min(-2).toLongArray();
    long[] positions = t.argmax(1).toLongArray();
    double[] means = t.mean(1).toDoubleArray();

    for (int i = 0; i < sums.length; i++) {
      int start = i / inner * length * inner + i % inner;
      List<Long> line =
          IntStream.range(0, length).mapToObj(k -> values[start + k * inner]).toList();
      LongSummaryStatistics expected = line.stream().mapToLong(x -> x).summaryStatistics();
      assertThat(new long[] {sums[i], largest[i], smallest[i], positions[i]})
          .isEqualTo(
              new long[] {
                expected.getSum(),
                expected.getMax(),
                expected.getMin(),
                line.indexOf(expected.getMax())
              });
      assertThat(means[i]).isCloseTo(expected.getAverage(), within(1e-5));
    }
    assertThat(t.sum().longValue()).isEqualTo(Arrays.stream(values).sum());
    assertThat(t.sum(1, true).shape()).isEqualTo(Shape.of(2, 1, inner));
  }

  @Property(seed = "10", tries = 60)
  void matmulMatchesThreeLoops(
      @ForAll("wideTypes") DType dtype,
      @ForAll("aroundATile") int rows,
      @ForAll("aroundATile") int depth,
      @ForAll("aroundATile") int columns) {
    Tensor a = whole(dtype, 1, rows, depth);
    Tensor b = whole(dtype, 2, depth, columns);
    long[] x = a.toLongArray();
    long[] y = b.toLongArray();
    long[] expected = new long[rows * columns];
    for (int i = 0; i < expected.length; i++) {
      for (int k = 0; k < depth; k++) {
        expected[i] += x[i / columns * depth + k] * y[k * columns + i % columns];
      }
    }

    assertThat(a.matmul(b)).isEqualTo(Tensor.of(expected, rows, columns).cast(dtype));
  }

  @Test
  void matmulTakesVectorsAndBatches() {
    Tensor batch = whole(DType.FLOAT16, 1, 2, 4, 3);
    Tensor matrix = whole(DType.FLOAT16, 2, 3, 2);

    assertThat(batch.matmul(matrix)).isEqualTo(batch.reshape(8, 3).matmul(matrix).reshape(2, 4, 2));
    assertThat(Tensor.range(4).matmul(Tensor.range(4))).isEqualTo(Tensor.scalar(14L));
    assertThat(Tensor.ones(2, 3).matmul(Tensor.ones(3))).isEqualTo(Tensor.ones(2).mul(3));
    assertThat(Tensor.ones(2).matmul(Tensor.ones(2, 3))).isEqualTo(Tensor.ones(3).mul(2));
  }

  @Test
  void int64IsExactBeyondWhatADoubleHolds() {
    long big = (1L << 60) + 1;
    Tensor t = Tensor.of(new long[] {big, big + 1});

    assertThat(t.add(1).mul(3).div(3).neg().abs().toLongArray()).containsExactly(big + 1, big + 2);
    assertThat(t.sum().longValue()).isEqualTo(2 * big + 1);
    assertThat(t.argmax().longValue()).isEqualTo(1);
    assertThat(t.greaterThan(Tensor.scalar(big)).toBooleanArray()).containsExactly(false, true);
    assertThat(t.matmul(Tensor.of(new long[] {-1, 1})).longValue()).isEqualTo(1);
    assertThat(Tensor.scalar(3L).pow(39).longValue()).isEqualTo(4_052_555_153_018_976_267L);
  }

  @Test
  void aScalarReachesEveryElementOfALongVector() {
    assertThat(Tensor.range(200_000).add(5)).isEqualTo(Tensor.range(5, 200_005));
  }

  @Test
  void comparesAsJavaDoes() {
    double[] values = {
      Double.NEGATIVE_INFINITY, -0.0, 0, Double.MIN_VALUE, 1e308, -1e308, Double.NaN
    };
    for (double x : values) {
      for (double y : values) {
        Tensor t = Tensor.scalar(x);
        List<Tensor> all =
            List.of(
                t.equalTo(y),
                t.notEqualTo(y),
                t.lessThan(y),
                t.atMost(y),
                t.greaterThan(y),
                t.atLeast(y));
        assertThat(Tensor.stack(all).toBooleanArray())
            .containsExactly(x == y, x != y, x < y, x <= y, x > y, x >= y);
      }
    }
  }

  @Test
  void combinesBools() {
    Tensor a = Tensor.range(4).atLeast(2);
    Tensor b = Tensor.of(new boolean[] {false, true, false, true});

    assertThat(a.and(b).toIntArray()).containsExactly(0, 0, 0, 1);
    assertThat(a.or(b).not().toIntArray()).containsExactly(1, 0, 0, 0);
  }

  @Test
  void reducesNaNAndNothing() {
    Tensor t = Tensor.of(new float[] {1, Float.NaN, 5});

    assertThat(t.max().floatValue()).isNaN();
    assertThat(t.argmin().longValue()).isEqualTo(1);
    assertThat(Tensor.zeros(2, 0).sum(1)).isEqualTo(Tensor.zeros(2));
    assertThat(Tensor.zeros(0).mean().floatValue()).isNaN();
  }

  @Test
  void appliesFunctionsToEachElement() {
    Tensor t = Tensor.scalar(0.25);
    List<Tensor> all =
        List.of(t.exp(), t.log(), t.sqrt(), t.tanh(), t.sigmoid(), t.pow(-1.5), t.minimum(0));

    assertThat(Tensor.stack(all).toDoubleArray())
        .containsExactly(
            new double[] {1.284025, -1.386294, 0.5, 0.244919, 0.562177, 8, 0}, within(1e-6));
    assertThat(Tensor.ones(2).mul(1e4).softmax(0).toFloatArray()).containsExactly(0.5f, 0.5f);
  }

  @Test
  void aGradientWrittenByHandMatchesFiniteDifferences() {
    Tensor x = Tensor.randomNormal(1, 8, 5).cast(DType.FLOAT64);
    Tensor y = Tensor.of(new int[] {0, 1, 2, 0, 1, 2, 0, 1}).oneHot(3).cast(DType.FLOAT64);
    Tensor w1 = Tensor.randomNormal(2, 5, 4).cast(DType.FLOAT64);
    Tensor w2 = Tensor.randomNormal(3, 4, 3).cast(DType.FLOAT64);
    Tensor nudge = Tensor.randomNormal(4, 5, 4).cast(DType.FLOAT64).mul(1e-6);

    Tensor hidden = x.matmul(w1).maximum(0);
    Tensor error = hidden.matmul(w2).softmax(1).sub(y);
    Tensor back = error.matmul(w2.transpose()).mul(hidden.greaterThan(0).cast(DType.FLOAT64));
    Tensor gradient = x.transpose().matmul(back);

    double rise = loss(x, y, w1.add(nudge), w2) - loss(x, y, w1.sub(nudge), w2);
    assertThat(gradient.mul(nudge).sum().doubleValue()).isCloseTo(rise / 2, within(1e-12));
  }

  @Test
  void anInterruptCancelsLongComputationsOnly() {
    Tensor large = Tensor.ones(1100, 1100);
    Thread.currentThread().interrupt();
    try {
      assertThatThrownBy(() -> large.matmul(large)).isInstanceOf(CancelledException.class);
      assertThatThrownBy(() -> large.add(large)).isInstanceOf(CancelledException.class);
      assertThatThrownBy(large::exp).isInstanceOf(CancelledException.class);
      assertThatThrownBy(large::sum).isInstanceOf(CancelledException.class);
      assertThat(Tensor.ones(3).sum().floatValue()).isEqualTo(3);
    } finally {
      assertThat(Thread.interrupted()).isTrue();
    }
  }

  private static double loss(Tensor x, Tensor y, Tensor w1, Tensor w2) {
    return -x.matmul(w1).maximum(0).matmul(w2).logSoftmax(1).mul(y).sum().doubleValue();
  }

  private static Tensor whole(DType dtype, long seed, long... dims) {
    return Tensor.randomNormal(seed, dims).mul(4).cast(DType.INT32).cast(dtype);
  }

  /** Drops some leading axes and shrinks some others to 1. */
  private static long[] narrowed(long[] dims, SplittableRandom random) {
    return Arrays.stream(dims)
        .skip(random.nextInt(2))
        .map(dim -> random.nextInt(3) == 0 ? 1 : dim)
        .toArray();
  }

  private static int source(long index, Shape result, Shape operand) {
    long position = 0;
    for (int axis = -operand.rank(); axis < 0; axis++) {
      long coordinate = index / result.sizeAfter(axis) % result.dim(axis);
      position = position * operand.dim(axis) + coordinate % operand.dim(axis);
    }
    return (int) position;
  }
}
