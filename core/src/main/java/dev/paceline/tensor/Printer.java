package dev.paceline.tensor;

/** Prints a tensor's elements on one line of bounded length, with "..." for what it leaves out. */
final class Printer {
  private static final int WHOLE_AXIS = 10;
  private static final int EDGE = 3;
  private static final int MAX_CHARS = 600;
  private static final int MAX_STRING_CHARS = 40;

  private final Tensor tensor;
  private final StringBuilder text = new StringBuilder();

  private Printer(Tensor tensor) {
    this.tensor = tensor;
  }

  static String print(Tensor tensor) {
    if (tensor.size() == 0) {
      return "[]";
    }
    Printer printer = new Printer(tensor);
    printer.append(0, 0);
    return printer.text.toString();
  }

  private void append(int axis, long first) {
    Shape shape = tensor.shape();
    if (axis == shape.rank()) {
      text.append(element(first));
      return;
    }
    long length = shape.dim(axis);
    text.append('[');
    for (long i = 0; i < length; i++) {
      if (i > 0) {
        text.append(", ");
      }
      if (text.length() > MAX_CHARS) {
        text.append("...");
        break;
      }
      if (length > WHOLE_AXIS && i == EDGE) {
        text.append("..., ");
        i = length - EDGE;
      }
      append(axis + 1, first + i * shape.sizeAfter(axis));
    }
    text.append(']');
  }

  private String element(long index) {
    return switch (tensor.dtype()) {
      case STRING -> quote(Strings.get(tensor, index));
      case BOOL -> String.valueOf(at(index).booleanValue());
      case INT32, INT64, UINT8 -> String.valueOf(at(index).longValue());
      case FLOAT32, FLOAT16, BFLOAT16 -> String.valueOf(at(index).floatValue());
      case FLOAT64 -> String.valueOf(at(index).doubleValue());
    };
  }

  private Tensor at(long index) {
    return tensor.elements(index, index + 1);
  }

  private static String quote(String value) {
    String shown =
        value.length() > MAX_STRING_CHARS ? value.substring(0, MAX_STRING_CHARS) + "..." : value;
    return '"' + shown.replace("\"", "\\\"").replace("\n", "\\n").replace("\r", "\\r") + '"';
  }
}
