package dev.paceline.cluster;

import dev.paceline.cluster.internal.HostNames;
import dev.paceline.error.InvalidArgumentException;
import java.io.Serializable;
import java.net.InetAddress;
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
    if (!HOST_NAME.matcher(host).matches() && HostNames.literal(host).isEmpty()) {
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
    return HostNames.isLocalhost(host)
        || HostNames.literal(host).filter(InetAddress::isLoopbackAddress).isPresent();
  }

  @Override
  public String toString() {
    return (host.contains(":") ? "[" + host + "]" : host) + ":" + port;
  }
}
