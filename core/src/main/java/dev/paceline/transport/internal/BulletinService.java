package dev.paceline.transport.internal;

import dev.paceline.transport.internal.wire.Bulletin;
import dev.paceline.transport.internal.wire.BulletinWanted;
import dev.paceline.transport.internal.wire.BulletinsGrpc;
import io.grpc.stub.ServerCallStreamObserver;
import io.grpc.stub.StreamObserver;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Passes requests for a bulletin on to the job's reporter, which does nothing until one comes. */
final class BulletinService extends BulletinsGrpc.BulletinsImplBase {
  private final List<StreamObserver<Bulletin>> readers = new ArrayList<>();
  private @Nullable StreamObserver<BulletinWanted> reporter;

  /** A frozen reporter is asked once, however many readers come and give up. */
  private boolean hasAsked;

  @Override
  public synchronized void read(BulletinWanted request, StreamObserver<Bulletin> reader) {
    ((ServerCallStreamObserver<Bulletin>) reader).setOnCancelHandler(() -> giveUp(reader));
    readers.add(reader);
    if (reporter == null) {
      deliver(Bulletin.getDefaultInstance());
    } else if (!hasAsked) {
      hasAsked = true;
      reporter.onNext(request);
    }
  }

  @Override
  public synchronized StreamObserver<Bulletin> report(StreamObserver<BulletinWanted> newcomer) {
    // Without a handler, writing to a stream that has just ended would throw.
    ((ServerCallStreamObserver<BulletinWanted>) newcomer).setOnCancelHandler(() -> {});
    deliver(Bulletin.getDefaultInstance());
    reporter = newcomer;
    return Streams.observer(this::deliver, _ -> left(newcomer));
  }

  private synchronized void deliver(Bulletin bulletin) {
    List<StreamObserver<Bulletin>> waiting = List.copyOf(readers);
    readers.clear();
    hasAsked = false;
    for (StreamObserver<Bulletin> reader : waiting) {
      reader.onNext(bulletin);
      reader.onCompleted();
    }
  }

  private synchronized void giveUp(StreamObserver<Bulletin> reader) {
    readers.remove(reader);
  }

  private synchronized void left(StreamObserver<BulletinWanted> gone) {
    if (gone.equals(reporter)) {
      reporter = null;
      deliver(Bulletin.getDefaultInstance());
    }
  }
}
