package dev.paceline.djl;

import dev.paceline.error.FailedPreconditionException;
import java.util.Map;
import org.slf4j.LoggerFactory;

/**
 * Keeps DJL off the network. Left alone, it asks a cloud metadata address who it is and reports the
 * answer, as soon as its engine class is initialised. Either switch stops that; the environment
 * overrides the system properties, even with an empty value.
 */
final class OfflineSwitches {
  private static final String OFFLINE = "DJL_OFFLINE";
  private static final String OPT_OUT = "OPT_OUT_TRACKING";

  private OfflineSwitches() {}

  static void setProperties() {
    System.setProperty("ai.djl.offline", "true");
    System.setProperty(OPT_OUT, "true");
  }

  /** Fails if the environment turns both switches off, and warns if it allows downloads. */
  static void check(Map<String, String> environment) {
    if (Boolean.parseBoolean(environment.getOrDefault(OFFLINE, "true"))) {
      return;
    }
    if (!Boolean.parseBoolean(environment.getOrDefault(OPT_OUT, "true"))) {
      throw new FailedPreconditionException(
          "the environment turns off both %s and %s, so DJL would contact a cloud metadata address: unset them, or set them to true"
              .formatted(OFFLINE, OPT_OUT));
    }
    LoggerFactory.getLogger(OfflineSwitches.class)
        .warn("The environment turns off {}, so DJL may download native libraries", OFFLINE);
  }
}
