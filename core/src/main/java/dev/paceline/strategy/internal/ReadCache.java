package dev.paceline.strategy.internal;

import static java.util.Objects.requireNonNull;

import dev.paceline.error.FailedPreconditionException;
import dev.paceline.strategy.Variable;
import dev.paceline.tensor.Tensor;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import org.jspecify.annotations.Nullable;

/** The values that variables had when they were first read, in a scope or in a step. */
public final class ReadCache {
  private static final ScopedValue<ReadCache> SCOPE = ScopedValue.newInstance();

  private final Map<Variable, Tensor> seen = new HashMap<>();

  public static boolean inScope() {
    return SCOPE.isBound();
  }

  /** Runs the body in a scope of its own. */
  public static <T extends @Nullable Object, X extends Throwable> T scope(
      ScopedValue.CallableOp<T, X> body) throws X {
    if (inScope()) {
      throw new FailedPreconditionException("one read-caching scope cannot be inside another");
    }
    return ScopedValue.where(SCOPE, new ReadCache()).call(body);
  }

  /** Wraps the body of another thread, so that it shares this thread's scope, if there is one. */
  static Runnable share(Runnable body) {
    if (!inScope()) {
      return body;
    }
    ReadCache cache = SCOPE.get();
    return () -> ScopedValue.where(SCOPE, cache).run(body);
  }

  /** Reads through this thread's scope, if there is one. */
  static <V extends Variable> List<Tensor> readInScope(
      List<V> variables, Function<List<V>, List<Tensor>> live) {
    return inScope() ? SCOPE.get().read(variables, live) : live.apply(variables);
  }

  /** Empties this thread's scope, if there is one. */
  public static void clearScope() {
    if (inScope()) {
      SCOPE.get().clear();
    }
  }

  public synchronized void clear() {
    seen.clear();
  }

  public synchronized <V extends Variable> List<Tensor> read(
      List<V> variables, Function<List<V>, List<Tensor>> live) {
    List<V> unseen = variables.stream().filter(each -> !seen.containsKey(each)).distinct().toList();
    if (!unseen.isEmpty()) {
      List<Tensor> values = live.apply(unseen);
      for (int i = 0; i < unseen.size(); i++) {
        seen.put(unseen.get(i), values.get(i));
      }
    }
    return variables.stream().map(each -> requireNonNull(seen.get(each))).toList();
  }
}
