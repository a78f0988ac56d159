package dev.paceline.optim.internal;

import dev.paceline.error.InvalidArgumentException;
import dev.paceline.optim.Optimizer;
import dev.paceline.optim.Optimizer.Adagrad;
import dev.paceline.optim.Optimizer.Adam;
import dev.paceline.optim.Optimizer.Ftrl;
import dev.paceline.optim.Optimizer.Sgd;
import dev.paceline.optim.Schedule;
import dev.paceline.optim.Schedule.Constant;
import dev.paceline.optim.Schedule.Cosine;
import dev.paceline.optim.Schedule.Exponential;
import dev.paceline.optim.Schedule.Linear;
import dev.paceline.optim.Schedule.Piecewise;
import dev.paceline.optim.Schedule.WarmUp;
import java.nio.BufferUnderflowException;
import java.nio.ByteBuffer;
import java.util.Arrays;

/**
 * The stable binary form of an optimizer. Each record is a tag byte and then its components in
 * order, big-endian. A piecewise schedule starts with its number of boundaries, as an int32.
 */
public final class OptimizerCodec {
  private static final byte SGD = 1;
  private static final byte ADAM = 2;
  private static final byte ADAGRAD = 3;
  private static final byte FTRL = 4;

  private static final byte CONSTANT = 1;
  private static final byte COSINE = 2;
  private static final byte LINEAR = 3;
  private static final byte EXPONENTIAL = 4;
  private static final byte PIECEWISE = 5;
  private static final byte WARM_UP = 6;

  /** Enough for anything but the pieces of a piecewise schedule. */
  private static final int FIXED_BYTES = 96;

  private static final int PIECE_BYTES = Long.BYTES + Double.BYTES;

  private OptimizerCodec() {}

  public static byte[] encode(Optimizer optimizer) {
    ByteBuffer out = ByteBuffer.allocate(FIXED_BYTES + PIECE_BYTES * pieces(optimizer.schedule()));
    switch (optimizer) {
      case Sgd sgd ->
          put(out.put(SGD), sgd.schedule())
              .putDouble(sgd.momentum())
              .put((byte) (sgd.nesterov() ? 1 : 0))
              .putDouble(sgd.weightDecay());
      case Adam adam ->
          put(out.put(ADAM), adam.schedule())
              .putDouble(adam.beta1())
              .putDouble(adam.beta2())
              .putDouble(adam.epsilon())
              .putDouble(adam.weightDecay())
              .put((byte) (adam.decoupled() ? 1 : 0));
      case Adagrad adagrad ->
          put(out.put(ADAGRAD), adagrad.schedule())
              .putDouble(adagrad.initialAccumulator())
              .putDouble(adagrad.epsilon())
              .putDouble(adagrad.weightDecay());
      case Ftrl ftrl ->
          put(out.put(FTRL), ftrl.schedule())
              .putDouble(ftrl.power())
              .putDouble(ftrl.initialAccumulator())
              .putDouble(ftrl.l1())
              .putDouble(ftrl.l2())
              .putDouble(ftrl.shrinkage())
              .putDouble(ftrl.beta());
    }
    return Arrays.copyOf(out.array(), out.position());
  }

  /** Throws {@link InvalidArgumentException} unless the bytes are exactly one valid optimizer. */
  public static Optimizer decode(byte[] bytes) {
    ByteBuffer in = ByteBuffer.wrap(bytes);
    try {
      Optimizer optimizer = optimizer(in);
      if (in.hasRemaining()) {
        throw malformed("it has " + in.remaining() + " bytes too many");
      }
      return optimizer;
    } catch (BufferUnderflowException e) {
      throw new InvalidArgumentException("cannot decode an optimizer: it is cut short", e);
    }
  }

  private static int pieces(Schedule schedule) {
    return switch (schedule) {
      case Piecewise piecewise -> piecewise.rates().size();
      case WarmUp warmUp -> pieces(warmUp.then());
      default -> 0;
    };
  }

  private static ByteBuffer put(ByteBuffer out, Schedule schedule) {
    return switch (schedule) {
      case Constant(double value) -> out.put(CONSTANT).putDouble(value);
      case Cosine(double start, double end, long steps) ->
          out.put(COSINE).putDouble(start).putDouble(end).putLong(steps);
      case Linear(double start, double end, long steps) ->
          out.put(LINEAR).putDouble(start).putDouble(end).putLong(steps);
      case Exponential(double start, double factor, long steps) ->
          out.put(EXPONENTIAL).putDouble(start).putDouble(factor).putLong(steps);
      case Piecewise(var boundaries, var rates) -> {
        out.put(PIECEWISE).putInt(boundaries.size());
        boundaries.forEach(out::putLong);
        rates.forEach(out::putDouble);
        yield out;
      }
      case WarmUp(long steps, Schedule then) -> put(out.put(WARM_UP).putLong(steps), then);
    };
  }

  private static Optimizer optimizer(ByteBuffer in) {
    byte tag = in.get();
    return switch (tag) {
      case SGD -> new Sgd(schedule(in), in.getDouble(), flag(in), in.getDouble());
      case ADAM ->
          new Adam(
              schedule(in),
              in.getDouble(),
              in.getDouble(),
              in.getDouble(),
              in.getDouble(),
              flag(in));
      case ADAGRAD -> new Adagrad(schedule(in), in.getDouble(), in.getDouble(), in.getDouble());
      case FTRL ->
          new Ftrl(
              schedule(in),
              in.getDouble(),
              in.getDouble(),
              in.getDouble(),
              in.getDouble(),
              in.getDouble(),
              in.getDouble());
      default -> throw malformed("update rule " + tag + " is unknown");
    };
  }

  private static Schedule schedule(ByteBuffer in) {
    byte tag = in.get();
    return tag == WARM_UP ? new WarmUp(in.getLong(), curve(in.get(), in)) : curve(tag, in);
  }

  private static Schedule curve(byte tag, ByteBuffer in) {
    return switch (tag) {
      case CONSTANT -> new Constant(in.getDouble());
      case COSINE -> new Cosine(in.getDouble(), in.getDouble(), in.getLong());
      case LINEAR -> new Linear(in.getDouble(), in.getDouble(), in.getLong());
      case EXPONENTIAL -> new Exponential(in.getDouble(), in.getDouble(), in.getLong());
      case PIECEWISE -> piecewise(in);
      default -> throw malformed("schedule " + tag + " is unknown");
    };
  }

  private static Schedule piecewise(ByteBuffer in) {
    int count = in.getInt();
    if (count < 0 || count > in.remaining() / PIECE_BYTES) {
      throw malformed("it cannot hold " + count + " boundaries");
    }
    long[] boundaries = new long[count];
    double[] rates = new double[count + 1];
    Arrays.setAll(boundaries, _ -> in.getLong());
    Arrays.setAll(rates, _ -> in.getDouble());
    return Schedule.piecewise(boundaries, rates);
  }

  private static boolean flag(ByteBuffer in) {
    byte flag = in.get();
    if (flag != 0 && flag != 1) {
      throw malformed(flag + " is not a boolean");
    }
    return flag == 1;
  }

  private static InvalidArgumentException malformed(String why) {
    return new InvalidArgumentException("cannot decode an optimizer: " + why);
  }
}
