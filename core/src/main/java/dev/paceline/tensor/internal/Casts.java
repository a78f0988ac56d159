package dev.paceline.tensor.internal;

/**
 * Element conversions, each of which fills and returns {@code out}. Every loop is a method of its
 * own, so that the JIT compiles it early and vectorizes it unaided.
 */
final class Casts {
  private Casts() {}

  static double[] cast(float[] in, double[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = in[i];
    }
    return out;
  }

  static float[] cast(double[] in, float[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = (float) in[i];
    }
    return out;
  }

  static float[] cast(long[] in, float[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = (float) in[i];
    }
    return out;
  }

  static double[] cast(long[] in, double[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = (double) in[i];
    }
    return out;
  }

  static long[] cast(double[] in, long[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = (long) in[i];
    }
    return out;
  }

  static int[] cast(double[] in, int[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = (int) in[i];
    }
    return out;
  }

  static long[] cast(int[] in, long[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = in[i];
    }
    return out;
  }

  static int[] cast(long[] in, int[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = (int) in[i];
    }
    return out;
  }

  static byte[] cast(long[] in, byte[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = (byte) in[i];
    }
    return out;
  }

  static float[] fromUnsigned(byte[] in, float[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = (float) (in[i] & 0xff);
    }
    return out;
  }

  static long[] fromUnsigned(byte[] in, long[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = in[i] & 0xff;
    }
    return out;
  }

  static long[] fromBool(byte[] in, long[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = Math.min(in[i] & 0xff, 1);
    }
    return out;
  }

  static byte[] toBool(long[] in, byte[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = (byte) ((in[i] | -in[i]) >>> 63);
    }
    return out;
  }

  static byte[] toBool(double[] in, byte[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = (byte) (in[i] == 0 ? 0 : 1);
    }
    return out;
  }

  static float[] fromFloat16(short[] in, float[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = Float.float16ToFloat(in[i]);
    }
    return out;
  }

  static short[] toFloat16(float[] in, short[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = Float.floatToFloat16(in[i]);
    }
    return out;
  }

  static float[] fromBfloat16(short[] in, float[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = Float.intBitsToFloat(in[i] << 16);
    }
    return out;
  }

  /** Rounds to the nearest value, ties to even. A branch, or narrowing here, stops vectorizing. */
  static int[] toBfloat16(float[] in, int[] out, int count) {
    for (int i = 0; i < count; i++) {
      int bits = Float.floatToRawIntBits(in[i]);
      int rounded = (bits + 0x7fff + ((bits >>> 16) & 1)) >>> 16;
      int nanMask = (0x7f800000 - (bits & 0x7fffffff)) >> 31;
      out[i] = (rounded & ~nanMask) | (0x7fc0 & nanMask);
    }
    return out;
  }

  static short[] cast(int[] in, short[] out, int count) {
    for (int i = 0; i < count; i++) {
      out[i] = (short) in[i];
    }
    return out;
  }
}
