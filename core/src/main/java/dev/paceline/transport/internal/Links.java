package dev.paceline.transport.internal;

import dev.paceline.cluster.Address;
import dev.paceline.error.UnauthenticatedException;
import dev.paceline.transport.Credentials;
import java.io.Closeable;
import java.io.EOFException;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.StandardSocketOptions;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import java.time.Duration;

/**
 * Direct TCP connections for bulk bytes. Each side proves that it holds the secret before anything
 * else is read:
 *
 * <pre>
 * listener to caller:  nonce (16 bytes)
 * caller to listener:  nonce (16), signature (32) of the port and both nonces
 * listener to caller:  signature (32) of the same, for another purpose
 * </pre>
 *
 * The port is signed so that a stranger cannot relay a caller to some other listener.
 */
public final class Links {
  private Links() {}

  /**
   * Returns a blocking, authenticated channel. The time-out applies to each part of the handshake.
   *
   * @throws UnauthenticatedException if the listener does not hold the secret
   * @throws IOException if it cannot be reached, or hangs up, as it does on a caller without it
   */
  public static SocketChannel connect(Address address, Credentials credentials, Duration timeout)
      throws IOException {
    Secret secret = Secret.load(credentials, address);
    SocketChannel channel = SocketChannel.open();
    try {
      configure(channel, timeout);
      channel
          .socket()
          .connect(new InetSocketAddress(address.host(), address.port()), millis(timeout));
      byte[] theirs = receive(channel, Secret.NONCE_BYTES);
      byte[] ours = Secret.nonce();
      send(channel, ours, secret.sign(callerPurpose(address.port()), theirs, ours));
      byte[] proof = receive(channel, Secret.SIGNATURE_BYTES);
      if (!secret.verifies(proof, listenerPurpose(address.port()), theirs, ours)) {
        throw new UnauthenticatedException(
            "what listens at " + address + " does not hold this cluster's secret");
      }
      channel.socket().setSoTimeout(0);
      return channel;
    } catch (IOException | RuntimeException e) {
      closeQuietly(channel);
      throw e;
    }
  }

  /** The listener's half of the handshake. Returns whether the caller holds the secret. */
  static boolean admit(SocketChannel channel, Secret secret, Duration timeout) throws IOException {
    configure(channel, timeout);
    int port = channel.socket().getLocalPort();
    byte[] ours = Secret.nonce();
    send(channel, ours);
    byte[] theirs = receive(channel, Secret.NONCE_BYTES);
    byte[] proof = receive(channel, Secret.SIGNATURE_BYTES);
    if (!secret.verifies(proof, callerPurpose(port), ours, theirs)) {
      return false;
    }
    send(channel, secret.sign(listenerPurpose(port), ours, theirs));
    channel.socket().setSoTimeout(0);
    return true;
  }

  /** Closes a channel that is being given up, where a failure to close changes nothing. */
  public static void closeQuietly(Closeable channel) {
    try {
      channel.close();
    } catch (IOException _) {
      // The descriptor is released all the same.
    }
  }

  private static String callerPurpose(int port) {
    return "link to " + port;
  }

  private static String listenerPurpose(int port) {
    return "link from " + port;
  }

  private static void configure(SocketChannel channel, Duration timeout) throws IOException {
    channel.setOption(StandardSocketOptions.TCP_NODELAY, true);
    channel.setOption(StandardSocketOptions.SO_KEEPALIVE, true);
    channel.socket().setSoTimeout(millis(timeout));
  }

  private static int millis(Duration timeout) {
    return Math.clamp(timeout.toMillis(), 1, Integer.MAX_VALUE);
  }

  private static void send(SocketChannel channel, byte[]... parts) throws IOException {
    ByteBuffer buffer = ByteBuffer.allocate(Secret.NONCE_BYTES + Secret.SIGNATURE_BYTES);
    for (byte[] part : parts) {
      buffer.put(part);
    }
    channel.socket().getOutputStream().write(buffer.array(), 0, buffer.position());
  }

  // Through the socket's stream, because only that honours a time-out.
  private static byte[] receive(SocketChannel channel, int count) throws IOException {
    byte[] bytes = channel.socket().getInputStream().readNBytes(count);
    if (bytes.length < count) {
      throw new EOFException("the other side hung up during the handshake");
    }
    return bytes;
  }
}
