package dev.paceline.collective.internal;

import com.google.protobuf.MessageLite;
import java.io.DataInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SocketChannel;
import org.jspecify.annotations.Nullable;

/** Short messages on a socket, each after its length in four bytes. */
final class Frames {
  static final int MAX_BYTES = 8 << 10;

  private Frames() {}

  static void write(SocketChannel socket, MessageLite message) throws IOException {
    byte[] bytes = message.toByteArray();
    ByteBuffer frame = ByteBuffer.allocate(Integer.BYTES + bytes.length);
    socket.write(frame.putInt(bytes.length).put(bytes).flip());
    if (frame.hasRemaining()) {
      throw new IOException("the peer has stopped reading");
    }
  }

  /** Reads one message, and nothing after it, from a blocking socket. */
  static byte[] read(SocketChannel socket) throws IOException {
    DataInputStream in = new DataInputStream(socket.socket().getInputStream());
    byte[] bytes = new byte[checked(in.readInt())];
    in.readFully(bytes);
    return bytes;
  }

  /** Takes a message from the buffer, if a whole one is there. */
  static byte @Nullable [] take(ByteBuffer buffer) throws IOException {
    if (buffer.remaining() < Integer.BYTES
        || buffer.remaining() - Integer.BYTES < checked(buffer.getInt(buffer.position()))) {
      return null;
    }
    byte[] bytes = new byte[buffer.getInt()];
    buffer.get(bytes);
    return bytes;
  }

  private static int checked(int length) throws IOException {
    if (length < 0 || length > MAX_BYTES - Integer.BYTES) {
      throw new IOException("a message claims to have " + length + " bytes");
    }
    return length;
  }
}
