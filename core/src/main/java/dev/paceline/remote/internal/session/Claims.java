package dev.paceline.remote.internal.session;

import java.lang.ref.PhantomReference;
import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/** Notices refs that have become unreachable, and gives their values up. Thread-safe. */
final class Claims {
  private final ReferenceQueue<Object> dropped = new ReferenceQueue<>();
  private final Set<Claim> held = ConcurrentHashMap.newKeySet();

  /** A ref's hold on the value of its call. */
  final class Claim extends PhantomReference<Object> {
    private final Call call;

    private Claim(Object ref, Call call) {
      super(ref, dropped);
      this.call = call;
    }

    void drop() {
      if (held.remove(this)) {
        call.release();
      }
    }
  }

  Claim add(Object ref, Call call) {
    Claim claim = new Claim(ref, call);
    held.add(claim);
    return claim;
  }

  void sweep() {
    for (Reference<?> next; (next = dropped.poll()) != null; ) {
      ((Claim) next).drop();
    }
  }

  /** For a device that is full: small refs to large values put no pressure on this heap. */
  void collect() {
    System.gc();
    held.stream().filter(claim -> claim.refersTo(null)).forEach(Claim::drop);
  }
}
