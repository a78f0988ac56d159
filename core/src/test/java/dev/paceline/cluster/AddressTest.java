package dev.paceline.cluster;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.error.InvalidArgumentException;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;

class AddressTest {
  @ParameterizedTest
  @CsvSource({
    "localhost:1, true",
    "LOCALHOST:1, true",
    "127.0.0.1:65535, true",
    "127.8.9.10:0, true",
    "[::1]:2222, true",
    "0.0.0.0:1, false",
    "[fe80::1%eth9]:1, false",
    "127.0.0.1.example:1, false",
    // Many hosts files map this name to ::1, so only a look-up would call it loopback.
    "ip6-localhost:1, false",
    "job-worker-0.default.svc:2222, false"
  })
  void readsWhatItWritesAndKnowsLoopbackBySpelling(String text, boolean loopback) {
    assertThat(Address.parse(text)).hasToString(text);
    assertThat(Address.parse(text).isLoopback()).isEqualTo(loopback);
  }

  @ParameterizedTest
  @ValueSource(
      strings = {
        "",
        "a",
        "a:",
        ":1",
        "a:-1",
        "a:65536",
        "::1:80",
        "[::g]:1",
        "a b:1",
        "grpc://a:1"
      })
  void refusesWhatIsNotAnAddress(String text) {
    assertThatThrownBy(() -> Address.parse(text)).isInstanceOf(InvalidArgumentException.class);
  }

  @Test
  void aRangeOfPortsMayBeASinglePort() {
    assertThat(PortRange.parse("5000-5100")).isEqualTo(new PortRange(5000, 5100));
    assertThat(PortRange.parse("5000")).isEqualTo(new PortRange(5000, 5000));
    assertThat(PortRange.parse(PortRange.ANY.toString())).isEqualTo(PortRange.ANY);
  }

  @ParameterizedTest
  @ValueSource(strings = {"", "9-8", "0-5", "1-65536", "a-b", "1-2-3"})
  void refusesWhatIsNotARangeOfPorts(String text) {
    assertThatThrownBy(() -> PortRange.parse(text)).isInstanceOf(InvalidArgumentException.class);
  }
}
