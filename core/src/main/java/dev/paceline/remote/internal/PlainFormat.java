package dev.paceline.remote.internal;

/**
 * The tags of the format for small trees of immutable values. Each value is a tag and what its
 * comment lists. A class is its name, and a count is one byte.
 *
 * <p>It exists for speed: it spares the most common messages the set-up of an object stream.
 */
final class PlainFormat {
  /** A larger tree is left to Java serialization. This also bounds its depth. */
  static final int MAX_OBJECTS = 100;

  static final int MAX_BYTES = 65_535;

  /** The longest string that {@code writeUTF} always accepts. */
  static final int MAX_STRING_CHARS = MAX_BYTES / 3;

  static final byte NULL = 0;
  static final byte BOOLEAN = 1;
  static final byte INT = 2;
  static final byte LONG = 3;
  static final byte FLOAT = 4;
  static final byte DOUBLE = 5;
  static final byte STRING = 6;

  /** The class and the constant's name. */
  static final byte ENUM = 7;

  /** A count and that many dimensions. */
  static final byte SHAPE = 8;

  /** A count and that many numbers: a ticket of {@link Attachments}. */
  static final byte TENSOR = 9;

  /** A count and the elements of an immutable list without nulls. */
  static final byte LIST = 10;

  /** The class, its fingerprint, a count and the components. */
  static final byte RECORD = 11;

  /** A {@link LambdaSite}, a count and the captured values. */
  static final byte LAMBDA = 12;

  /** The number of an object of the five kinds above, in the order in which they were finished. */
  static final byte AGAIN = 13;

  /** Two bytes of length and a {@code ByteString}, which is how a handle carries a message. */
  static final byte BYTES = 14;

  private PlainFormat() {}
}
