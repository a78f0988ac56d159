package dev.paceline.data.internal;

import dev.paceline.error.InvalidArgumentException;
import java.nio.charset.Charset;
import java.util.Arrays;
import java.util.List;

/**
 * One CSV file's dialect.
 *
 * @param positions the cell of each field of each column, in order
 */
record CsvFormat(
    List<ColumnSpec> columns,
    List<Integer> positions,
    List<String> header,
    Place start,
    String charset,
    String delimiter,
    Notation notation,
    boolean quoted,
    boolean shortRows)
    implements RecordFormat {
  @Override
  public Cursor open(Input in, String file, long count) {
    Lines lines = new Lines(in, file, Charset.forName(charset), count);
    CsvRows rows = new CsvRows(lines, file, delimiter, quoted);
    int named = filled(header);
    return new Cursor() {
      private List<String> cells = List.of();

      @Override
      public boolean next() {
        do {
          String[] row = rows.next();
          if (row == null) {
            return false;
          }
          cells = Arrays.asList(row);
          // Files that were joined repeat their header. In a lone column it could be a value.
        } while (named > 1 && cells.equals(header));
        return true;
      }

      @Override
      public void decode(List<ColumnValues> values) {
        checkWidth();
        int field = 0;
        for (ColumnValues column : values) {
          for (String name : column.spec().fields()) {
            int at = positions.get(field++);
            try {
              Cells.add(at < cells.size() ? cells.get(at) : "", column, notation);
            } catch (InvalidArgumentException e) {
              throw new InvalidArgumentException(
                  "%s, column '%s': %s".formatted(rows.where(), name, e.getMessage()), e);
            }
          }
        }
      }

      @Override
      public long lines() {
        return lines.count();
      }

      private void checkWidth() {
        boolean tooFew = cells.size() < named && !shortRows;
        if (tooFew || filled(cells) > header.size()) {
          throw new InvalidArgumentException(
              "%s: the row that starts %s has %d cells, but the header has %d. %s"
                  .formatted(
                      rows.where(),
                      Cells.quote(cells.getFirst()),
                      cells.size(),
                      header.size(),
                      tooFew
                          ? "If empty cells are left off the ends of rows, use allowShortRows()"
                          : "A cell that holds " + Cells.quote(delimiter) + " must be in quotes"));
        }
      }
    };
  }

  /** The number of cells without the empty ones at the end. */
  private static int filled(List<String> cells) {
    int count = cells.size();
    while (count > 0 && cells.get(count - 1).isEmpty()) {
      count--;
    }
    return count;
  }
}
