package dev.paceline.cluster.internal;

import dev.paceline.cluster.Address;
import java.net.InetAddress;
import java.util.Locale;
import java.util.Optional;

/** What the spelling of a host says, with no look-up. */
public final class HostNames {
  private HostNames() {}

  /** Whether the host is a name whose meaning can change: not a literal, nor {@code localhost}. */
  public static boolean needsLookUp(Address address) {
    return !isLocalhost(address.host()) && literal(address.host()).isEmpty();
  }

  /** One spelling for all the ways to write an address that need no look-up to tell. */
  public static Address canonical(Address address) {
    String host = address.host();
    if (isLocalhost(host)) {
      return Address.loopback(address.port());
    }
    boolean zoned = host.contains("%");
    Optional<String> digits = literal(host).filter(_ -> !zoned).map(InetAddress::getHostAddress);
    return new Address(digits.orElse(host.toLowerCase(Locale.ROOT)), address.port());
  }

  public static boolean isLocalhost(String host) {
    return host.equalsIgnoreCase("localhost") || host.equalsIgnoreCase("localhost.");
  }

  public static Optional<InetAddress> literal(String host) {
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
}
