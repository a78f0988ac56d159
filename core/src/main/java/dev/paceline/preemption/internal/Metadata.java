package dev.paceline.preemption.internal;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.paceline.error.InvalidArgumentException;
import java.io.IOException;
import java.io.InputStream;
import java.net.HttpURLConnection;
import java.net.Proxy;
import java.net.URI;
import java.time.Duration;
import java.util.List;

/** A cloud's metadata service. Requests go to its address alone: no proxy, and no redirect. */
final class Metadata {
  private static final int CONNECT_MILLIS = 2_000;
  private static final int MAX_BODY_BYTES = 1 << 20;

  private final URI base;
  private final Duration timeout;

  record Reply(URI from, int status, String text) {
    /** The body of a success. */
    String body() throws IOException {
      if (status != HttpURLConnection.HTTP_OK) {
        throw new IOException(from + " answered with status " + status);
      }
      return text;
    }
  }

  Metadata(URI base, Duration timeout) {
    if (!List.of("http", "https").contains(String.valueOf(base.getScheme()))
        || base.getHost() == null) {
      throw new InvalidArgumentException(
          "a metadata service needs an address like http://host/, not '" + base + "'");
    }
    this.base = base.toString().endsWith("/") ? base : URI.create(base + "/");
    this.timeout = timeout;
  }

  Reply send(String method, String path, String header, String value) throws IOException {
    URI target = base.resolve(path);
    var connection = (HttpURLConnection) target.toURL().openConnection(Proxy.NO_PROXY);
    try {
      connection.setRequestMethod(method);
      connection.setRequestProperty(header, value);
      connection.setInstanceFollowRedirects(false);
      connection.setConnectTimeout(CONNECT_MILLIS);
      connection.setReadTimeout((int) timeout.toMillis());
      // An empty body, so that a PUT states its length.
      connection.setDoOutput(method.equals("PUT"));
      if (connection.getDoOutput()) {
        connection.getOutputStream().close();
      }
      int status = connection.getResponseCode();
      return new Reply(target, status, status == HttpURLConnection.HTTP_OK ? read(connection) : "");
    } finally {
      connection.disconnect();
    }
  }

  private static String read(HttpURLConnection connection) throws IOException {
    try (InputStream body = connection.getInputStream()) {
      byte[] bytes = body.readNBytes(MAX_BODY_BYTES + 1);
      if (bytes.length > MAX_BODY_BYTES) {
        throw new IOException(connection.getURL() + " answered with more than 1 MiB");
      }
      return new String(bytes, UTF_8).strip();
    }
  }
}
