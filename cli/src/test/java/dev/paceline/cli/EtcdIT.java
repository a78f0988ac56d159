package dev.paceline.cli;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class EtcdIT {
  @Test
  void aLaunchedProgramGetsTheUsersRendezvousAndCanReadEtcdsAddresses(@TempDir Path folder)
      throws Exception {
    Files.writeString(
        folder.resolve("Meet.java"),
        "public class Meet { public static void main(String[] a) { dev.paceline.Paceline.strategy().close(); } }");
    Map<String, String> withoutPrefix = Map.of("PACELINE_RENDEZVOUS", "etcd://127.0.0.1:1");

    try (Command launch =
        new Command(folder, withoutPrefix, Command.words("launch", "--workers", 1, "Meet.java"))) {
      assertThat(launch.exitsWith(2).err).anyMatch(line -> line.contains("a prefix for this job"));
    }
  }
}
