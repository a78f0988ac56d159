package dev.paceline.transport.internal;

import java.nio.file.Path;

/** The folder where Paceline keeps a user's secret and caches. */
public final class Home {
  private Home() {}

  public static Path folder() {
    String named = System.getenv().getOrDefault("PACELINE_HOME", "");
    return named.isEmpty() ? Path.of(System.getProperty("user.home"), ".paceline") : Path.of(named);
  }
}
