package dev.paceline.preemption.internal;

import static java.net.HttpURLConnection.HTTP_NOT_FOUND;
import static java.net.HttpURLConnection.HTTP_UNAUTHORIZED;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import dev.paceline.preemption.Notice;
import dev.paceline.preemption.NoticeWatcher;
import java.io.IOException;
import java.net.URI;
import java.time.Duration;
import java.time.Instant;
import java.time.format.DateTimeParseException;
import java.util.Optional;

/** Asks for a spot instance's action, with a session token that it renews when that expires. */
public final class AwsWatcher implements NoticeWatcher {
  private static final String TOKEN_SECONDS = "21600";

  private final ObjectMapper json = new ObjectMapper();
  private final Metadata service;
  private volatile String token = "";

  public AwsWatcher(URI base) {
    service = new Metadata(base, Duration.ofSeconds(5));
  }

  @Override
  public Optional<Notice> poll() throws IOException {
    if (token.isEmpty()) {
      renewToken();
    }
    Metadata.Reply reply = askForAction();
    if (reply.status() == HTTP_UNAUTHORIZED) {
      renewToken();
      reply = askForAction();
    }
    return reply.status() == HTTP_NOT_FOUND ? Optional.empty() : Optional.of(parse(reply.body()));
  }

  private void renewToken() throws IOException {
    token =
        service
            .send("PUT", "latest/api/token", "X-aws-ec2-metadata-token-ttl-seconds", TOKEN_SECONDS)
            .body();
  }

  private Metadata.Reply askForAction() throws IOException {
    return service.send(
        "GET", "latest/meta-data/spot/instance-action", "X-aws-ec2-metadata-token", token);
  }

  private Notice parse(String body) throws IOException {
    JsonNode document = json.readTree(body);
    String action = document.path("action").asText();
    if (action.isEmpty()) {
      throw new IOException("the instance action names no action");
    }
    String source = "AWS spot " + action;
    // Hibernation begins at once, whatever the time says.
    return Notice.of(source, action.equals("hibernate") ? Duration.ZERO : timeLeft(document));
  }

  private static Duration timeLeft(JsonNode document) {
    try {
      return Duration.between(Instant.now(), Instant.parse(document.path("time").asText()));
    } catch (DateTimeParseException _) {
      return Duration.ZERO;
    }
  }
}
