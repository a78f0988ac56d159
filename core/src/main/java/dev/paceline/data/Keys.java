package dev.paceline.data;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.common.hash.Hashing;

/**
 * Turns strings into the 64-bit keys that {@link Column#key} and {@link Column#keys} give. The
 * function is FarmHash's Fingerprint64 of the UTF-8 bytes, as in TensorFlow's {@code
 * to_hash_bucket_fast}. Trained tables depend on it, so it will never change.
 */
public final class Keys {
  private Keys() {}

  /** The key of a string, which may be negative. */
  public static long of(String text) {
    return of(text.getBytes(UTF_8));
  }

  /** The key of some bytes. */
  public static long of(byte[] bytes) {
    return Hashing.farmHashFingerprint64().hashBytes(bytes).asLong();
  }
}
