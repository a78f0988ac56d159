package dev.paceline.remote;

import dev.paceline.data.Batch;
import dev.paceline.data.Dataset;
import dev.paceline.data.DatasetIterator;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.OutOfRangeException;
import dev.paceline.remote.internal.session.HostedCall;
import dev.paceline.remote.internal.session.RefText;
import java.io.Serializable;
import java.util.Optional;

/**
 * A pass over a dataset that lives on one device. The client can read it, and so can a function on
 * that device, which captures it or its {@linkplain #handle handle}.
 */
public final class RemoteIterator implements Serializable, AutoCloseable {
  private static final String NAMED = "#name:";

  private final Ref<Pass> pass;
  private final String handle;

  /** Not {@code Serializable}, so no call can carry it off. */
  private static final class Pass implements AutoCloseable {
    private final DatasetIterator<Batch> elements;

    private Pass(Dataset dataset) {
      this.elements = dataset.iterator();
    }

    @Override
    public void close() {
      elements.close();
    }
  }

  private RemoteIterator(Ref<Pass> pass, String handle) {
    this.pass = pass;
    this.handle = handle;
  }

  /** Builds the dataset on the device and starts a pass, which ends with this session. */
  public static RemoteIterator on(Device device, RemoteSupplier<Dataset> dataset) {
    Ref<Pass> pass = device.call(() -> new Pass(dataset.get()));
    return new RemoteIterator(pass, RefText.of(pass));
  }

  /** Attaches to the {@linkplain Device#shared shared} pass of this name, or starts it. */
  public static RemoteIterator shared(Device device, String name, RemoteSupplier<Dataset> dataset) {
    device.shared(name, () -> new Pass(dataset.get())).close();
    return attach(device, name);
  }

  /** The iterator that has this handle. That of a shared one works in any session. */
  public static RemoteIterator fromHandle(Session session, String handle) {
    int split = handle.indexOf(NAMED);
    return split < 0
        ? new RemoteIterator(RefText.parse(session, handle), handle)
        : attach(
            session.device(handle.substring(0, split)), handle.substring(split + NAMED.length()));
  }

  private static RemoteIterator attach(Device device, String name) {
    return new RemoteIterator(device.shared(name, Pass.class), device.name() + NAMED + name);
  }

  /** The device that it belongs to. */
  public Device device() {
    return pass.device();
  }

  /** Text that stands for it, but does not keep it open. */
  public String handle() {
    return handle;
  }

  /**
   * Takes the next element. To leave it on the device, use {@code device().call(iterator::next)}.
   *
   * @throws OutOfRangeException at the end
   * @throws InvalidArgumentException in a function on another device; nothing is taken
   */
  public Batch next() {
    Optional<Device> here = HostedCall.findDevice();
    if (here.isEmpty()) {
      try (Ref<Batch> element = device().call(each -> each.elements.next(), pass)) {
        return element.fetch();
      }
    }
    if (!here.get().name().equals(device().name())) {
      throw new InvalidArgumentException(
          "an iterator on " + device() + " cannot be read on " + here.get());
    }
    return pass.fetch().elements.next();
  }

  /** Stops the pass, unless it is shared or this is a copy. */
  @Override
  public void close() {
    pass.close();
  }
}
