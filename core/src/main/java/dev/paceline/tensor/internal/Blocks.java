package dev.paceline.tensor.internal;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.nio.ByteOrder.LITTLE_ENDIAN;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.tensor.DType;
import java.lang.foreign.MemorySegment;
import java.lang.foreign.ValueLayout;
import java.util.Arrays;

/**
 * One thread's scratch arrays, and the conversions that move a block of elements between them and
 * memory of any type. An operation is then written once for an array type, not once for each pair
 * of element type and kind of segment, and it runs in the first-level cache.
 *
 * <p>Positions count elements, not bytes. The arrays' contents last until the thread's next tensor
 * operation or kernel.
 */
public final class Blocks implements AutoCloseable {
  /** The most elements in a block. */
  public static final int SIZE = 1024;

  public static final ValueLayout.OfFloat FLOAT =
      ValueLayout.JAVA_FLOAT_UNALIGNED.withOrder(LITTLE_ENDIAN);
  public static final ValueLayout.OfDouble DOUBLE =
      ValueLayout.JAVA_DOUBLE_UNALIGNED.withOrder(LITTLE_ENDIAN);
  public static final ValueLayout.OfLong LONG =
      ValueLayout.JAVA_LONG_UNALIGNED.withOrder(LITTLE_ENDIAN);
  static final ValueLayout.OfInt INT = ValueLayout.JAVA_INT_UNALIGNED.withOrder(LITTLE_ENDIAN);
  static final ValueLayout.OfShort SHORT =
      ValueLayout.JAVA_SHORT_UNALIGNED.withOrder(LITTLE_ENDIAN);

  private static final ThreadLocal<Blocks> OF_THREAD = ThreadLocal.withInitial(Blocks::new);

  private final float[][] floats = new float[4][SIZE];
  private final FloatBlock[] views = new FloatBlock[floats.length];
  private final double[][] doubles = new double[4][SIZE];
  private final long[][] longs = new long[3][SIZE];

  // What a block passes through when the memory's type is not the array's.
  private final float[] viaFloats = new float[SIZE];
  private final long[] viaLongs = new long[SIZE];
  private final int[] viaInts = new int[SIZE];
  private final short[] viaShorts = new short[SIZE];
  private final byte[] viaBytes = new byte[SIZE];

  private Blocks() {
    long bytes = (long) SIZE * Float.BYTES;
    MemorySegment buffers = TensorMemory.allocateNative(views.length * bytes);
    Arrays.setAll(views, i -> new FloatBlock(this, floats[i], buffers.asSlice(i * bytes, bytes)));
  }

  public static Blocks ofThisThread() {
    return OF_THREAD.get();
  }

  /** The length of the block that starts at {@code first}, of {@code size} elements in all. */
  public static int count(long first, long size) {
    return (int) Math.min(SIZE, size - first);
  }

  /** How one element is stored. */
  public static ValueLayout layout(DType dtype) {
    return switch (dtype) {
      case FLOAT32 -> FLOAT;
      case FLOAT64 -> DOUBLE;
      case FLOAT16, BFLOAT16 -> SHORT;
      case INT32 -> INT;
      case INT64 -> LONG;
      case UINT8, BOOL -> JAVA_BYTE;
      case STRING -> throw unsupported(dtype);
    };
  }

  /** One of four scratch arrays. */
  public float[] floats(int which) {
    return floats[which];
  }

  /** One of four scratch arrays. */
  public double[] doubles(int which) {
    return doubles[which];
  }

  /** One of three scratch arrays. */
  public long[] longs(int which) {
    return longs[which];
  }

  /** One of four views, which uses the same-numbered {@link #floats}. Close this object after. */
  public FloatBlock view(int which) {
    return views[which];
  }

  /** Detaches the views from their segments. This object stays usable. */
  @Override
  public void close() {
    for (FloatBlock view : views) {
      view.release();
    }
  }

  /** Reads any type but float64. */
  public void read(DType dtype, MemorySegment from, long first, float[] into, int count) {
    switch (dtype) {
      case FLOAT32 -> MemorySegment.copy(from, FLOAT, first * Float.BYTES, into, 0, count);
      case FLOAT16 -> Casts.fromFloat16(shorts(from, first, count), into, count);
      case BFLOAT16 -> Casts.fromBfloat16(shorts(from, first, count), into, count);
      case UINT8 -> Casts.fromUnsigned(bytes(from, first, count), into, count);
      default -> {
        read(dtype, from, first, viaLongs, count);
        Casts.cast(viaLongs, into, count);
      }
    }
  }

  /** Reads any numeric type or bool. */
  public void read(DType dtype, MemorySegment from, long first, double[] into, int count) {
    if (dtype == DType.FLOAT64) {
      MemorySegment.copy(from, DOUBLE, first * Double.BYTES, into, 0, count);
    } else if (dtype.isFloating()) {
      read(dtype, from, first, viaFloats, count);
      Casts.cast(viaFloats, into, count);
    } else {
      read(dtype, from, first, viaLongs, count);
      Casts.cast(viaLongs, into, count);
    }
  }

  /** Reads an integer type or bool. */
  public void read(DType dtype, MemorySegment from, long first, long[] into, int count) {
    switch (dtype) {
      case INT64 -> MemorySegment.copy(from, LONG, first * Long.BYTES, into, 0, count);
      case INT32 -> {
        MemorySegment.copy(from, INT, first * Integer.BYTES, viaInts, 0, count);
        Casts.cast(viaInts, into, count);
      }
      case UINT8 -> Casts.fromUnsigned(bytes(from, first, count), into, count);
      case BOOL -> Casts.fromBool(bytes(from, first, count), into, count);
      default -> throw unsupported(dtype);
    }
  }

  /** Writes float32, float16 or bfloat16. */
  public void write(float[] from, int count, DType dtype, MemorySegment into, long first) {
    switch (dtype) {
      case FLOAT32 -> store(from, count, dtype, into, first);
      case FLOAT16 -> store(Casts.toFloat16(from, viaShorts, count), count, dtype, into, first);
      case BFLOAT16 -> {
        Casts.toBfloat16(from, viaInts, count);
        store(Casts.cast(viaInts, viaShorts, count), count, dtype, into, first);
      }
      default -> throw unsupported(dtype);
    }
  }

  /** Writes any numeric type or bool. */
  public void write(double[] from, int count, DType dtype, MemorySegment into, long first) {
    switch (dtype) {
      case FLOAT64 -> store(from, count, dtype, into, first);
      case INT32 -> store(Casts.cast(from, viaInts, count), count, dtype, into, first);
      case INT64, UINT8 -> write(Casts.cast(from, viaLongs, count), count, dtype, into, first);
      case BOOL -> store(Casts.toBool(from, viaBytes, count), count, dtype, into, first);
      default -> write(Casts.cast(from, viaFloats, count), count, dtype, into, first);
    }
  }

  /** Writes an integer type or bool. */
  public void write(long[] from, int count, DType dtype, MemorySegment into, long first) {
    switch (dtype) {
      case INT64 -> store(from, count, dtype, into, first);
      case INT32 -> store(Casts.cast(from, viaInts, count), count, dtype, into, first);
      case UINT8 -> store(Casts.cast(from, viaBytes, count), count, dtype, into, first);
      case BOOL -> store(Casts.toBool(from, viaBytes, count), count, dtype, into, first);
      default -> throw unsupported(dtype);
    }
  }

  private static void store(Object array, int count, DType dtype, MemorySegment into, long first) {
    MemorySegment.copy(array, 0, into, layout(dtype), first * dtype.byteSize(), count);
  }

  private short[] shorts(MemorySegment from, long first, int count) {
    MemorySegment.copy(from, SHORT, first * Short.BYTES, viaShorts, 0, count);
    return viaShorts;
  }

  private byte[] bytes(MemorySegment from, long first, int count) {
    MemorySegment.copy(from, JAVA_BYTE, first, viaBytes, 0, count);
    return viaBytes;
  }

  private static InvalidArgumentException unsupported(DType dtype) {
    return new InvalidArgumentException("this operation does not take " + dtype + " elements");
  }
}
