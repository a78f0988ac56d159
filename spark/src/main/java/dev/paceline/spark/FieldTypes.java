package dev.paceline.spark;

import dev.paceline.data.internal.ColumnSpec;
import dev.paceline.data.internal.ValueType;
import dev.paceline.error.InvalidArgumentException;
import java.util.List;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.BinaryType;
import org.apache.spark.sql.types.BooleanType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.IntegralType;
import org.apache.spark.sql.types.NumericType;
import org.apache.spark.sql.types.StringType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.types.UserDefinedType;

/** Which of a DataFrame's fields can fill which columns of a batch. */
final class FieldTypes {
  /** Any whole number of this many digits fits in a long. */
  private static final int LONG_DIGITS = 18;

  private FieldTypes() {}

  static void check(StructType schema, ColumnSpec column) {
    List<String> names = List.of(schema.fieldNames());
    for (String field : column.fields()) {
      if (!names.contains(field) || names.indexOf(field) != names.lastIndexOf(field)) {
        throw new InvalidArgumentException(
            "the DataFrame needs exactly one field '%s', and has %s".formatted(field, names));
      }
      DataType type = schema.apply(field).dataType();
      if (!fits(type, column.type())) {
        String remedy =
            type instanceof UserDefinedType<?>
                ? "for an ML vector, use vector_to_array"
                : "cast it first";
        throw new InvalidArgumentException(
            "the %s column '%s' cannot be read from the field '%s' of type %s: %s"
                .formatted(column.type(), column.name(), field, type.simpleString(), remedy));
      }
    }
  }

  private static boolean fits(DataType field, ValueType column) {
    return switch (field) {
      case ArrayType array -> fits(array.elementType(), column);
      case StringType _ -> column.isText();
      case BinaryType _ -> column == ValueType.UINT8;
      case IntegralType _, BooleanType _ -> !column.isText();
      case DecimalType whole when whole.scale() == 0 && whole.precision() <= LONG_DIGITS ->
          !column.isText();
      case NumericType _ -> column == ValueType.FLOAT32 || column == ValueType.FLOAT64;
      default -> false;
    };
  }
}
