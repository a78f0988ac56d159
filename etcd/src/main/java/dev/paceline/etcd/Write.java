package dev.paceline.etcd;

import com.google.protobuf.ByteString;
import dev.paceline.error.DataLossException;
import dev.paceline.error.UnavailableException;
import dev.paceline.rendezvous.Rendezvous;
import io.etcd.jetcd.api.Compare;
import io.etcd.jetcd.api.DeleteRangeRequest;
import io.etcd.jetcd.api.KVGrpc;
import io.etcd.jetcd.api.KeyValue;
import io.etcd.jetcd.api.PutRequest;
import io.etcd.jetcd.api.RangeRequest;
import io.etcd.jetcd.api.RangeResponse;
import io.etcd.jetcd.api.RequestOp;
import io.etcd.jetcd.api.TxnRequest;
import io.etcd.jetcd.api.TxnResponse;
import io.grpc.Channel;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.util.concurrent.ThreadLocalRandom;

/**
 * One change of one key, which is safe to send again when a member has not answered.
 *
 * <p>It is always conditional on the key's revision, so a request that a frozen member delivers
 * late cannot undo a newer write. Its value ends in a random stamp, so a second try can tell that
 * the first took effect.
 */
final class Write {
  static final long NO_LEASE = 0;

  private static final int STAMP_BYTES = 8;

  private final ByteString key;
  private final RequestOp change;
  private boolean sent;

  private Write(ByteString key, RequestOp.Builder change) {
    this.key = key;
    this.change = change.build();
  }

  static Write put(ByteString key, byte[] value, long lease) {
    byte[] stamp = new byte[STAMP_BYTES];
    ThreadLocalRandom.current().nextBytes(stamp);
    ByteString stamped = ByteString.copyFrom(value).concat(ByteString.copyFrom(stamp));
    PutRequest.Builder put = PutRequest.newBuilder().setKey(key).setValue(stamped).setLease(lease);
    return new Write(key, RequestOp.newBuilder().setRequestPut(put));
  }

  static Write delete(ByteString key) {
    DeleteRangeRequest.Builder delete = DeleteRangeRequest.newBuilder().setKey(key);
    return new Write(key, RequestOp.newBuilder().setRequestDeleteRange(delete));
  }

  /** The value that was given to {@link #put}. */
  static byte[] valueOf(KeyValue stored) {
    int size = stored.getValue().size() - STAMP_BYTES;
    if (size < 0) {
      throw new DataLossException(
          "the etcd key " + stored.getKey().toStringUtf8() + " was not written by Paceline");
    }
    return stored.getValue().substring(0, size).toByteArray();
  }

  /** Makes the change whatever the key holds. Returns false if its lease has ended. */
  boolean always(Channel member) {
    try {
      long revision = Rendezvous.ABSENT;
      while (true) { // Until the member's deadline.
        TxnResponse reply = send(member, revision);
        if (tookEffect(reply)) {
          return true;
        }
        revision = found(reply).getModRevision();
      }
    } catch (StatusRuntimeException e) {
      if (e.getStatus().getCode() == Status.Code.NOT_FOUND) {
        return false;
      }
      throw e;
    }
  }

  /** Makes the change if the key was last written at this revision, and says whether it did. */
  boolean at(long revision, Channel member) {
    boolean isInDoubt = sent;
    sent = true;
    TxnResponse reply = send(member, revision);
    if (tookEffect(reply)) {
      return true;
    }
    if (isInDoubt && !directlyFollows(found(reply), revision, member)) {
      throw new UnavailableException(
          "etcd did not answer a write of %s, and others have written the key since"
              .formatted(key.toStringUtf8()));
    }
    return false;
  }

  private TxnResponse send(Channel member, long revision) {
    return KVGrpc.newBlockingStub(member)
        .txn(
            TxnRequest.newBuilder()
                .addCompare(
                    Compare.newBuilder()
                        .setKey(key)
                        .setTarget(Compare.CompareTarget.MOD)
                        .setResult(Compare.CompareResult.EQUAL)
                        .setModRevision(revision))
                .addSuccess(change)
                .addFailure(
                    RequestOp.newBuilder().setRequestRange(RangeRequest.newBuilder().setKey(key)))
                .build());
  }

  private boolean tookEffect(TxnResponse reply) {
    return reply.getSucceeded()
        || (change.hasRequestPut()
            && found(reply).getValue().equals(change.getRequestPut().getValue()));
  }

  /** Whether another's write came right after that revision, which leaves no room for ours. */
  private boolean directlyFollows(KeyValue theirs, long revision, Channel member) {
    if (theirs.getModRevision() == Rendezvous.ABSENT) {
      return false;
    }
    RangeRequest before =
        RangeRequest.newBuilder().setKey(key).setRevision(theirs.getModRevision() - 1).build();
    return only(KVGrpc.newBlockingStub(member).range(before)).getModRevision() == revision;
  }

  private static KeyValue found(TxnResponse failed) {
    return only(failed.getResponses(0).getResponseRange());
  }

  private static KeyValue only(RangeResponse range) {
    return range.getKvsCount() == 0 ? KeyValue.getDefaultInstance() : range.getKvs(0);
  }
}
