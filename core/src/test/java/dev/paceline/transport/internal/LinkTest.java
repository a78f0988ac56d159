package dev.paceline.transport.internal;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.paceline.cluster.PortRange;
import dev.paceline.error.FailedPreconditionException;
import dev.paceline.transport.Credentials;
import dev.paceline.transport.internal.wire.Identity;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.net.InetAddress;
import java.net.ProtocolException;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.FutureTask;
import java.util.concurrent.LinkedBlockingQueue;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class LinkTest {
  private static final Duration TIMEOUT = Duration.ofSeconds(30);

  @TempDir Path folder;
  private final BlockingQueue<Wire> admitted = new LinkedBlockingQueue<>();
  private Credentials credentials;
  private LinkListener listener;

  @BeforeEach
  void listen() {
    credentials = Credentials.ofSecretFile(folder.resolve("secret"));
    listener = LinkListener.open("127.0.0.1", PortRange.ANY, credentials, admitted::add);
  }

  @AfterEach
  void stop() {
    listener.close();
  }

  @Test
  void framesOfAnySizeAndKindOfMemoryArriveWhole() throws Exception {
    Random random = new Random(7);
    List<byte[]> parts = new ArrayList<>();
    for (int i = 0; i < 60; i++) {
      byte[] part = new byte[random.nextInt(1 << random.nextInt(24))];
      random.nextBytes(part);
      parts.add(part);
    }
    try (Link sender = new Link(connect());
        Link receiver = new Link(admitted.take())) {
      FutureTask<Boolean> sending =
          new FutureTask<>(
              () -> {
                for (int i = 0; i < parts.size(); i += 2) {
                  sender.send(
                      numbered(i),
                      List.of(
                          holding(parts.get(i), i % 3 == 0),
                          holding(parts.get(i + 1), i % 5 != 0)));
                }
                return true;
              });
      new Thread(sending).start();

      for (int i = 0; i < parts.size(); i++) {
        if (i % 2 == 0) {
          assertThat(receiver.receive(Identity.parser())).isEqualTo(numbered(i));
        }
        if (i % 7 == 0) {
          receiver.skip(parts.get(i).length);
        } else {
          MemorySegment target = holding(new byte[parts.get(i).length], random.nextBoolean());
          receiver.receiveInto(target);
          assertThat(target.mismatch(MemorySegment.ofArray(parts.get(i)))).isEqualTo(-1);
        }
      }
      assertThat(sending.get()).isTrue();
    }
  }

  @Test
  void anOversizedFrameIsRefusedBeforeItIsRead() throws Exception {
    try (Wire sender = connect();
        Link receiver = new Link(admitted.take())) {
      sender.write(ByteBuffer.allocate(4).putInt(Link.MAX_MESSAGE_BYTES + 1).flip());
      assertThatThrownBy(() -> receiver.receive(Identity.parser()))
          .isInstanceOf(ProtocolException.class);
    }
  }

  @Test
  void strangersAreNeverHandedOnAndDoNotKeepOthersOut() throws Exception {
    Credentials other = Credentials.ofSecretFile(folder.resolve("other"));
    assertThatThrownBy(() -> Links.connect(listener.address(), other, TIMEOUT))
        .isInstanceOf(IOException.class);
    List<Socket> silent = new ArrayList<>();
    for (int i = 0; i < 300; i++) {
      silent.add(new Socket(InetAddress.getLoopbackAddress(), listener.address().port()));
    }

    try (Wire member = connect();
        Wire seen = admitted.take()) {
      assertThat(seen.socket().getRemoteAddress()).isEqualTo(member.socket().getLocalAddress());
      assertThat(admitted).isEmpty();
    }
    for (Socket socket : silent) {
      socket.close();
    }
  }

  @Test
  void aRangeWithNoFreePortIsNamed() {
    PortRange taken = new PortRange(listener.address().port(), listener.address().port());
    assertThatThrownBy(() -> LinkListener.open("127.0.0.1", taken, credentials, admitted::add))
        .isInstanceOf(FailedPreconditionException.class)
        .hasMessageContaining(taken.toString());
  }

  private Wire connect() throws IOException {
    return Links.connect(listener.address(), credentials, TIMEOUT);
  }

  private static Identity numbered(int number) {
    return Identity.newBuilder().setPort(number).build();
  }

  private static MemorySegment holding(byte[] bytes, boolean offHeap) {
    return offHeap ? Arena.ofAuto().allocateFrom(JAVA_BYTE, bytes) : MemorySegment.ofArray(bytes);
  }
}
