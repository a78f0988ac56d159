package dev.paceline.ps.internal.coordinator;

import dev.paceline.ps.internal.client.RemoteVariable;
import dev.paceline.ps.internal.client.Servers;
import dev.paceline.ps.internal.client.VariableAccess;
import dev.paceline.ps.internal.client.Wire;
import dev.paceline.ps.internal.wire.Holdings;
import dev.paceline.ps.internal.wire.Request;
import dev.paceline.ps.internal.wire.VariableInfo;
import dev.paceline.ps.internal.wire.VariableLocation;
import dev.paceline.strategy.Aggregation;
import dev.paceline.strategy.internal.Update;
import dev.paceline.tensor.Tensor;
import dev.paceline.tensor.internal.TensorMemory;
import java.lang.foreign.MemorySegment;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;

/** A job's variables: where each lives, and the coordinator's own way to them, past all workers. */
public final class Catalog implements VariableAccess {
  private final long job;
  private final Servers servers;
  private final Map<String, RemoteVariable> variables = new HashMap<>();
  private final long[] bytesHeld;

  Catalog(long job, Servers servers, List<Holdings> existing) {
    this.job = job;
    this.servers = servers;
    this.bytesHeld = new long[servers.count()];
    for (int server = 0; server < existing.size(); server++) {
      for (VariableInfo info : existing.get(server).getVariablesList()) {
        register(handle(server, info));
      }
    }
  }

  /** Returns the variable, after creating it on the server with the fewest bytes if it is new. */
  public synchronized RemoteVariable variable(
      String name, Supplier<Tensor> initializer, Aggregation aggregation) {
    RemoteVariable existing = variables.get(name);
    if (existing != null) {
      return existing.aggregatedBy(aggregation);
    }
    Tensor initial = initializer.get();
    VariableInfo info = Wire.info(name, initial.dtype(), initial.shape());
    RemoteVariable variable = handle(emptiestServer(), info).aggregatedBy(aggregation);
    servers.call(
        variable.server(),
        Request.newBuilder().setCreate(info),
        List.of(TensorMemory.bytes(initial)));
    register(variable);
    return variable;
  }

  @Override
  public void readInto(List<RemoteVariable> wanted, List<MemorySegment> targets) {
    servers.read(wanted, targets);
  }

  @Override
  public void write(RemoteVariable variable, Update update) {
    servers.write(Wire.COORDINATOR, variable, update);
  }

  /** For decoding results, which may hold variables. */
  Object bind(Object decoded) {
    return RemoteVariable.bind(decoded, job, () -> this);
  }

  private RemoteVariable handle(int server, VariableInfo info) {
    return new RemoteVariable(
        VariableLocation.newBuilder().setJob(job).setServer(server).setVariable(info).build(),
        () -> this);
  }

  private void register(RemoteVariable variable) {
    variables.put(variable.name(), variable);
    bytesHeld[variable.server()] += variable.byteSize();
  }

  private int emptiestServer() {
    int emptiest = 0;
    for (int server = 1; server < bytesHeld.length; server++) {
      if (bytesHeld[server] < bytesHeld[emptiest]) {
        emptiest = server;
      }
    }
    return emptiest;
  }
}
