package dev.paceline.transport;

import dev.paceline.transport.internal.Home;
import java.nio.file.Path;
import java.util.Map;

/**
 * What the tasks of a cluster share, to tell each other from strangers: a secret in a file that
 * only its owner can read. The file is made on first use. The secret never crosses a connection.
 *
 * <p>Traffic is not encrypted, so addresses other than loopback are refused until {@link
 * #withoutEncryption()} says that the network is trusted.
 */
public final class Credentials {
  private final Path secretFile;
  private final boolean trustsNetwork;

  private Credentials(Path secretFile, boolean trustsNetwork) {
    this.secretFile = secretFile.toAbsolutePath();
    this.trustsNetwork = trustsNetwork;
  }

  /** Uses the secret in this file, on loopback. */
  public static Credentials ofSecretFile(Path file) {
    return new Credentials(file, false);
  }

  /**
   * Uses the file named by {@code PACELINE_SECRET_FILE}, else {@code secret} in {@code
   * PACELINE_HOME}, which is {@code ~/.paceline} by default. {@code PACELINE_UNENCRYPTED=true} has
   * the effect of {@link #withoutEncryption()}.
   */
  public static Credentials fromEnvironment() {
    Map<String, String> environment = System.getenv();
    String file = environment.getOrDefault("PACELINE_SECRET_FILE", "");
    return new Credentials(
        file.isEmpty() ? Home.folder().resolve("secret") : Path.of(file),
        Boolean.parseBoolean(environment.get("PACELINE_UNENCRYPTED")));
  }

  /** Allows other hosts. Whoever can read or alter that traffic can run code on the cluster. */
  public Credentials withoutEncryption() {
    return new Credentials(secretFile, true);
  }

  /** Where the secret is kept. */
  public Path secretFile() {
    return secretFile;
  }

  /** Whether addresses other than loopback are allowed. */
  public boolean trustsNetwork() {
    return trustsNetwork;
  }
}
