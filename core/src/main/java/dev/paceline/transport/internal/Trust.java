package dev.paceline.transport.internal;

import dev.paceline.cluster.Address;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.transport.Credentials;
import java.util.HexFormat;
import java.util.Optional;
import javax.net.ssl.SSLContext;
import org.jspecify.annotations.Nullable;

/**
 * Credentials, read from their files and found fit for an address. Every listener and caller gets
 * them here, which is where the rule lives: TLS off loopback, unless the user opted out.
 */
public final class Trust {
  final Secret secret;
  final @Nullable Tls tls;

  private Trust(Credentials credentials, Address address) {
    if (!address.isLoopback()
        && credentials.tlsFolder().isEmpty()
        && !credentials.trustsNetwork()) {
      throw new FailedPreconditionException(
          address.host()
              + " is not a loopback address, so it needs TLS: run 'paceline credentials FOLDER',"
              + " copy the folder to every host and name it in PACELINE_CREDENTIALS. Or, on a"
              + " trusted network, share one secret file and set PACELINE_UNENCRYPTED=true");
    }
    this.tls = credentials.tlsFolder().map(TlsFolder::read).orElse(null);
    this.secret = Secret.load(credentials);
  }

  static Trust toCall(Credentials credentials, Address address) {
    return new Trust(credentials, address);
  }

  /** For a listener that peers know by this address. {@link Hosts#toBind} says where it binds. */
  public static Trust toListen(Credentials credentials, Address advertised) {
    return new Trust(credentials, Hosts.bound(credentials, advertised));
  }

  /** A password for one purpose, which follows from the secret and tells nothing of it. */
  public String token(String purpose) {
    return HexFormat.of().formatHex(secret.sign("token for " + purpose), 0, Secret.NONCE_BYTES);
  }

  /** Presents this cluster's certificate and trusts its authority alone, if TLS is on. */
  public Optional<SSLContext> sslContext() {
    return Optional.ofNullable(tls).map(Tls::context);
  }
}
