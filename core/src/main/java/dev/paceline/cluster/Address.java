package dev.paceline.cluster;

import dev.paceline.error.InvalidArgumentException;
import java.io.Serializable;
import java.net.InetAddress;
import java.util.Locale;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Where a task listens. Nothing here looks a name up, so an address may name a host that does not
 * exist yet.
 *
 * @param host a host name, an IPv4 literal, or an IPv6 literal without its brackets
 * @param port 0 to 65535; a server that is given 0 picks a free one
 */
public record Address(String host, int port) implements Serializable {
  static final int MAX_PORT = 65_535;

  private static final Pattern TEXT = Pattern.compile("(?:\\[(.*:.*)]|([^:]+)):([0-9]{1,9})");
  private static final Pattern HOST_NAME = Pattern.compile("[A-Za-z0-9_][A-Za-z0-9_.-]*");

  public Address {
    if (!HOST_NAME.matcher(host).matches() && literal(host).isEmpty()) {
      throw new InvalidArgumentException("'" + host + "' is not a host name or an IP address");
    }
    if (port < 0 || port > MAX_PORT) {
      throw new InvalidArgumentException("port " + port + " is not between 0 and " + MAX_PORT);
    }
  }

  /** This port on 127.0.0.1. */
  public static Address loopback(int port) {
    return new Address("127.0.0.1", port);
  }

  /** Reads {@code host:port}, or {@code [::1]:port} for an IPv6 literal. */
  public static Address parse(String text) {
    Matcher parts = TEXT.matcher(text);
    if (!parts.matches()) {
      throw new InvalidArgumentException(
          "'" + text + "' is not an address: write host:port, or [address]:port for IPv6");
    }
    String host = parts.group(1) != null ? parts.group(1) : parts.group(2);
    return new Address(host, Integer.parseInt(parts.group(3)));
  }

  /**
   * Whether the host is {@code localhost} or a loopback literal. Any other name counts as another
   * machine, whatever it resolves to.
   */
  public boolean isLoopback() {
    return isLocalhost() || literal(host).filter(InetAddress::isLoopbackAddress).isPresent();
  }

  /** Whether the host is a name whose meaning can change: not a literal, nor {@code localhost}. */
  public boolean needsLookUp() {
    return !isLocalhost() && literal(host).isEmpty();
  }

  /** One spelling for all the ways to write this address that need no look-up to tell. */
  public Address canonical() {
    if (isLocalhost()) {
      return loopback(port);
    }
    boolean zoned = host.contains("%");
    Optional<String> digits = literal(host).filter(_ -> !zoned).map(InetAddress::getHostAddress);
    return new Address(digits.orElse(host.toLowerCase(Locale.ROOT)), port);
  }

  private boolean isLocalhost() {
    return host.equalsIgnoreCase("localhost") || host.equalsIgnoreCase("localhost.");
  }

  private static Optional<InetAddress> literal(String host) {
    // A zone names an interface of the machine that listens, which need not be this one.
    String withoutZone = host.contains(":") ? host.replaceFirst("%[\\w.-]+$", "") : host;
    try {
      return host.contains("[")
          ? Optional.empty()
          : Optional.of(InetAddress.ofLiteral(withoutZone));
    } catch (IllegalArgumentException notALiteral) {
      return Optional.empty();
    }
  }

  @Override
  public String toString() {
    return (host.contains(":") ? "[" + host + "]" : host) + ":" + port;
  }
}
