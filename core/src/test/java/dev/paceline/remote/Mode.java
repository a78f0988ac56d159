package dev.paceline.remote;

/** The two ways to run a function, which must behave alike. */
enum Mode {
  WAITING,
  ASYNCHRONOUS;

  <R> Ref<R> run(Device device, RemoteSupplier<R> function) {
    return this == WAITING ? device.call(function) : device.submit(function);
  }

  <A, R> Ref<R> run(Device device, RemoteFunction<A, R> function, Ref<A> input) {
    return this == WAITING ? device.call(function, input) : device.submit(function, input);
  }

  <A, B, R> Ref<R> run(Device device, RemoteBiFunction<A, B, R> function, Ref<A> a, Ref<B> b) {
    return this == WAITING ? device.call(function, a, b) : device.submit(function, a, b);
  }
}
