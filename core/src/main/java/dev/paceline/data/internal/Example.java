package dev.paceline.data.internal;

import com.google.protobuf.ByteString;
import com.google.protobuf.CodedInputStream;
import com.google.protobuf.UnsafeByteOperations;
import com.google.protobuf.WireFormat;
import dev.paceline.error.InvalidArgumentException;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * The features of a {@code tf.train.Example}, each left encoded until a column asks for it. An
 * {@code IOException} means that the bytes are no such message.
 */
final class Example {
  // Field numbers. A map is a repeated message of a key and a value.
  private static final int FEATURES = 1;
  private static final int ENTRY = 1;
  private static final int KEY = 1;
  private static final int FEATURE = 2;
  private static final int BYTES_LIST = 1;
  private static final int FLOAT_LIST = 2;
  private static final int INT64_LIST = 3;
  private static final int VALUE = 1;

  private final Map<String, ByteString> features = new LinkedHashMap<>();

  Example(byte[] record) throws IOException {
    for (ByteString map : fields(UnsafeByteOperations.unsafeWrap(record), FEATURES)) {
      for (ByteString entry : fields(map, ENTRY)) {
        List<ByteString> keys = fields(entry, KEY);
        features.put(
            keys.isEmpty() ? "" : keys.getLast().toStringUtf8(),
            ByteString.copyFrom(fields(entry, FEATURE)));
      }
    }
  }

  Set<String> names() {
    return features.keySet();
  }

  /** Adds a feature's values, if it has any, to a column. */
  void addTo(ColumnValues column, String feature) throws IOException {
    CodedInputStream lists = open(features.getOrDefault(feature, ByteString.EMPTY));
    for (int tag = lists.readTag(); tag != 0; tag = lists.readTag()) {
      int kind = WireFormat.getTagFieldNumber(tag);
      if (kind <= INT64_LIST && isDelimited(tag)) {
        addList(column, kind, open(lists.readBytes()));
      } else {
        lists.skipField(tag);
      }
    }
  }

  private static void addList(ColumnValues column, int kind, CodedInputStream list)
      throws IOException {
    int plain =
        switch (kind) {
          case BYTES_LIST -> WireFormat.WIRETYPE_LENGTH_DELIMITED;
          case FLOAT_LIST -> WireFormat.WIRETYPE_FIXED32;
          default -> WireFormat.WIRETYPE_VARINT;
        };
    for (int tag = list.readTag(); tag != 0; tag = list.readTag()) {
      boolean value = WireFormat.getTagFieldNumber(tag) == VALUE;
      if (value && WireFormat.getTagWireType(tag) == plain) {
        addValue(column, kind, list);
      } else if (value && isDelimited(tag)) {
        for (CodedInputStream packed = open(list.readBytes()); !packed.isAtEnd(); ) {
          addValue(column, kind, packed);
        }
      } else {
        list.skipField(tag);
      }
    }
  }

  private static void addValue(ColumnValues column, int kind, CodedInputStream in)
      throws IOException {
    ValueType type = column.spec().type();
    if (kind == INT64_LIST && !type.isText()) {
      column.add(in.readInt64());
    } else if (kind == FLOAT_LIST && type.dtype.isFloating()) {
      column.add((double) in.readFloat());
    } else if (kind == BYTES_LIST && (type.isText() || type == ValueType.UINT8)) {
      ByteString bytes = in.readBytes();
      if (type == ValueType.STRING && !bytes.isValidUtf8()) {
        throw new InvalidArgumentException(
            "the bytes are not UTF-8 text; Column.uint8 reads raw bytes");
      }
      column.add(bytes.toByteArray());
    } else {
      throw new InvalidArgumentException(
          "a %s column cannot be read from a %s list"
              .formatted(
                  type, kind == BYTES_LIST ? "bytes" : kind == FLOAT_LIST ? "float" : "int64"));
    }
  }

  /** Each occurrence of a length-delimited field. */
  private static List<ByteString> fields(ByteString message, int number) throws IOException {
    List<ByteString> found = new ArrayList<>();
    CodedInputStream in = open(message);
    for (int tag = in.readTag(); tag != 0; tag = in.readTag()) {
      if (WireFormat.getTagFieldNumber(tag) == number && isDelimited(tag)) {
        found.add(in.readBytes());
      } else {
        in.skipField(tag);
      }
    }
    return found;
  }

  private static CodedInputStream open(ByteString message) {
    CodedInputStream in = message.newCodedInput();
    in.enableAliasing(true);
    return in;
  }

  private static boolean isDelimited(int tag) {
    return WireFormat.getTagWireType(tag) == WireFormat.WIRETYPE_LENGTH_DELIMITED;
  }
}
