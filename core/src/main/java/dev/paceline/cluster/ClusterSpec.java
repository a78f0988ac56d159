package dev.paceline.cluster;

import dev.paceline.cluster.internal.HostNames;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.NotFoundException;
import java.io.Serializable;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.SortedMap;
import java.util.TreeMap;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * The tasks of a cluster and their addresses. A job's indexes may have gaps.
 *
 * {@snippet :
 * ClusterSpec cluster = ClusterSpec.builder()
 *     .job("worker", "node1:2222", "node2:2222")
 *     .job("ps", "node3:2222")
 *     .build();
 * }
 */
public final class ClusterSpec implements Serializable {
  private final SortedMap<TaskId, Address> addresses;

  private ClusterSpec(SortedMap<TaskId, Address> addresses) {
    this.addresses = new TreeMap<>(addresses);
  }

  /** The cluster of a program that runs alone. */
  public static ClusterSpec empty() {
    return builder().build();
  }

  /** Starts with no tasks. */
  public static Builder builder() {
    return new Builder();
  }

  /** Starts with this cluster's tasks. */
  public Builder toBuilder() {
    Builder builder = builder();
    addresses.forEach(builder::task);
    return builder;
  }

  /** This cluster with the task at this address, whether or not it had the task before. */
  public ClusterSpec with(TaskId task, Address address) {
    return without(task).toBuilder().task(task, address).build();
  }

  /** This cluster less the task, if it has it. */
  public ClusterSpec without(TaskId task) {
    ClusterSpec smaller = new ClusterSpec(addresses);
    smaller.addresses.remove(task);
    return smaller;
  }

  /** Every task, by job name and then by index. */
  public List<TaskId> tasks() {
    return List.copyOf(addresses.keySet());
  }

  /** The tasks of one job by index; none if there is no such job. */
  public List<TaskId> tasks(String job) {
    return addresses.keySet().stream().filter(task -> task.job().equals(job)).toList();
  }

  /** The chief and then the workers. A task's position here is its rank in a synchronous job. */
  public List<TaskId> ranked() {
    return Stream.concat(tasks(TaskId.CHIEF).stream(), tasks(TaskId.WORKER).stream()).toList();
  }

  /** The task that leads: the {@code chief} if there is one, else {@code worker:0}. */
  public Optional<TaskId> chief() {
    return Stream.of(TaskId.chief(), TaskId.worker(0)).filter(this::contains).findFirst();
  }

  /**
   * Where a task listens.
   *
   * @throws NotFoundException if the cluster has no such task
   */
  public Address address(TaskId task) {
    Address address = addresses.get(task);
    if (address == null) {
      throw new NotFoundException("the cluster has no task " + task + "; it has " + tasks());
    }
    return address;
  }

  /** Whether the cluster has this task. */
  public boolean contains(TaskId task) {
    return addresses.containsKey(task);
  }

  /** Whether the cluster has no tasks. */
  public boolean isEmpty() {
    return addresses.isEmpty();
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof ClusterSpec spec && addresses.equals(spec.addresses);
  }

  @Override
  public int hashCode() {
    return addresses.hashCode();
  }

  @Override
  public String toString() {
    return addresses.toString();
  }

  /** Collects tasks, and checks that they can reach one another. */
  public static final class Builder {
    private final SortedMap<TaskId, Address> addresses = new TreeMap<>();

    private Builder() {}

    /** Adds a job whose tasks are numbered from 0, each written {@code host:port}. */
    public Builder job(String name, String... addresses) {
      return job(name, Stream.of(addresses).map(Address::parse).toList());
    }

    /** Adds a job whose tasks are numbered from 0. */
    public Builder job(String name, List<Address> addresses) {
      for (int index = 0; index < addresses.size(); index++) {
        task(new TaskId(name, index), addresses.get(index));
      }
      return this;
    }

    /** Adds one task. */
    public Builder task(TaskId task, Address address) {
      boolean single = task.job().equals(TaskId.CHIEF) || task.job().equals(TaskId.EVALUATOR);
      if (single && task.index() > 0) {
        throw new InvalidArgumentException(
            "a cluster has at most one " + task.job() + ", so there cannot be a " + task);
      }
      if (addresses.putIfAbsent(task, address) != null) {
        throw new InvalidArgumentException(task + " is listed twice");
      }
      return this;
    }

    /**
     * Returns the cluster.
     *
     * @throws InvalidArgumentException if two tasks share an address, or if some are on loopback
     *     and others are not
     */
    public ClusterSpec build() {
      rejectSharedAddresses();
      rejectLoopbackAmongOtherHosts();
      return new ClusterSpec(addresses);
    }

    private void rejectSharedAddresses() {
      Map<Address, TaskId> owners = new HashMap<>();
      addresses.forEach(
          (task, address) -> {
            TaskId owner = owners.putIfAbsent(HostNames.canonical(address), task);
            if (owner != null && address.port() != 0) {
              throw new InvalidArgumentException(
                  owner + " and " + task + " share the address " + address);
            }
          });
    }

    private void rejectLoopbackAmongOtherHosts() {
      Map<Boolean, String> firstOfKind = new HashMap<>();
      addresses.forEach(
          (task, address) ->
              firstOfKind.putIfAbsent(address.isLoopback(), task + " at " + address));
      if (firstOfKind.size() > 1) {
        throw new InvalidArgumentException(
            "%s is on loopback, where %s cannot reach it: use a name that all hosts know"
                .formatted(firstOfKind.get(true), firstOfKind.get(false)));
      }
    }
  }
}
