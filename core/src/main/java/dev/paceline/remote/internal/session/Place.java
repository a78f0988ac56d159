package dev.paceline.remote.internal.session;

import dev.paceline.remote.internal.wire.Input;

/** Where a value lives. The stay tells a task from its successors. */
record Place(DeviceId device, long stay, long id) {
  Input asInput() {
    return Input.newBuilder().setTask(device.task().toString()).setStay(stay).setId(id).build();
  }
}
