package dev.paceline.transport.internal;

import io.grpc.netty.shaded.io.netty.handler.codec.http2.Http2Error;
import io.grpc.netty.shaded.io.netty.handler.codec.http2.Http2Exception;
import java.util.logging.Logger;

/** Keeps gRPC from printing a stack trace when a caller dies while a reply is on its way. */
final class GrpcLog {
  /** Held, since a logger that is collected forgets its filter. */
  static final Logger SERVER =
      Logger.getLogger("io.grpc.netty.shaded.io.grpc.netty.NettyServerHandler");

  private GrpcLog() {}

  /** Leaves a filter of the user's own in place. */
  static void ignoreClosedStreams() {
    if (SERVER.getFilter() == null) {
      SERVER.setFilter(
          entry ->
              !(entry.getThrown() instanceof Http2Exception failure
                  && failure.error() == Http2Error.STREAM_CLOSED));
    }
  }
}
