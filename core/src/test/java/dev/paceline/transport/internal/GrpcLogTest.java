package dev.paceline.transport.internal;

import static org.assertj.core.api.Assertions.assertThat;

import io.grpc.netty.shaded.io.netty.handler.codec.http2.Http2Error;
import io.grpc.netty.shaded.io.netty.handler.codec.http2.Http2Exception;
import java.util.logging.Level;
import java.util.logging.LogRecord;
import org.junit.jupiter.api.Test;

class GrpcLogTest {
  @Test
  void onlyAWriteToAClosedStreamGoesUnreported() throws ClassNotFoundException {
    GrpcLog.ignoreClosedStreams();

    assertThat(Class.forName(GrpcLog.SERVER.getName())).as("the logger's owner").isNotNull();
    assertThat(isLogged(Http2Error.STREAM_CLOSED)).isFalse();
    assertThat(isLogged(Http2Error.PROTOCOL_ERROR)).isTrue();
  }

  private static boolean isLogged(Http2Error error) {
    LogRecord entry = new LogRecord(Level.WARNING, "Stream Error");
    entry.setThrown(Http2Exception.streamError(3, error, "a stream failed"));
    return GrpcLog.SERVER.getFilter().isLoggable(entry);
  }
}
