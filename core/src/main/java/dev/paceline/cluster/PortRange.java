package dev.paceline.cluster;

import dev.paceline.error.InvalidArgumentException;
import java.io.Serializable;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The ports that a listener may choose from, both ends included. */
public record PortRange(int first, int last) implements Serializable {
  /** Port 0 alone, which leaves the choice to the operating system. */
  public static final PortRange ANY = new PortRange(0, 0);

  private static final Pattern TEXT = Pattern.compile("([0-9]{1,9})(?:-([0-9]{1,9}))?");

  public PortRange {
    boolean any = first == 0 && last == 0;
    if (!any && (first < 1 || first > last || last > Address.MAX_PORT)) {
      throw new InvalidArgumentException(
          "%d-%d is not a range of ports: it must rise, from 1 to at most %d"
              .formatted(first, last, Address.MAX_PORT));
    }
  }

  /** Reads {@code 5000-5100}, or a single port. */
  public static PortRange parse(String text) {
    Matcher parts = TEXT.matcher(text);
    if (!parts.matches()) {
      throw new InvalidArgumentException(
          "'" + text + "' is not a range of ports: write first-last, such as 5000-5100");
    }
    int first = Integer.parseInt(parts.group(1));
    return new PortRange(first, parts.group(2) == null ? first : Integer.parseInt(parts.group(2)));
  }

  @Override
  public String toString() {
    return first + "-" + last;
  }
}
