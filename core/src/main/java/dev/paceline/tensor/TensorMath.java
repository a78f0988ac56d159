package dev.paceline.tensor;

import dev.paceline.tensor.Comparisons.Relation;
import dev.paceline.tensor.Reductions.Kind;
import dev.paceline.tensor.internal.Combine;

/**
 * The arithmetic of a {@link Tensor}.
 *
 * <p>Two operands must have the same type, since nothing is promoted, and their shapes broadcast as
 * in NumPy. A {@code double} operand takes the tensor's type; an integer type must be able to hold
 * it exactly. Integer arithmetic is exact and wraps on overflow, as Java's does.
 *
 * <p>A long computation on an interrupted thread throws {@link
 * dev.paceline.error.CancelledException}, and leaves the thread interrupted.
 */
public sealed interface TensorMath permits Tensor {
  /** The element-wise sum. */
  default Tensor add(Tensor other) {
    return Elementwise.combine("add", Combine.ADD, self(), other);
  }

  /** Each element plus a value. */
  default Tensor add(double value) {
    return add(constant(value));
  }

  /** The element-wise difference. */
  default Tensor sub(Tensor other) {
    return Elementwise.combine("sub", Combine.SUBTRACT, self(), other);
  }

  /** Each element minus a value. */
  default Tensor sub(double value) {
    return sub(constant(value));
  }

  /** The element-wise product. */
  default Tensor mul(Tensor other) {
    return Elementwise.combine("mul", Combine.MULTIPLY, self(), other);
  }

  /** Each element times a value. */
  default Tensor mul(double value) {
    return mul(constant(value));
  }

  /** The element-wise quotient. Integers truncate towards zero, and refuse a zero divisor. */
  default Tensor div(Tensor other) {
    return Elementwise.combine("div", Combine.DIVIDE, self(), other);
  }

  /** Each element divided by a value. */
  default Tensor div(double value) {
    return div(constant(value));
  }

  /** The larger of each pair, or NaN if either is. */
  default Tensor maximum(Tensor other) {
    return Elementwise.combine("maximum", Combine.MAX, self(), other);
  }

  /** Each element raised to at least a value; {@code maximum(0)} is a ReLU. */
  default Tensor maximum(double value) {
    return maximum(constant(value));
  }

  /** The smaller of each pair, or NaN if either is. */
  default Tensor minimum(Tensor other) {
    return Elementwise.combine("minimum", Combine.MIN, self(), other);
  }

  /** Each element lowered to at most a value. */
  default Tensor minimum(double value) {
    return minimum(constant(value));
  }

  /** Each element to the matching power. Integers refuse a negative one. */
  default Tensor pow(Tensor exponent) {
    return Elementwise.pow(self(), exponent);
  }

  /** Each element to one power. */
  default Tensor pow(double exponent) {
    return pow(constant(exponent));
  }

  /** Each element times itself. */
  default Tensor square() {
    return mul(self());
  }

  /** Each element with the other sign. */
  default Tensor neg() {
    return Elementwise.map("neg", self(), x -> -x, x -> -x);
  }

  /** Each element's magnitude. */
  default Tensor abs() {
    return Elementwise.map("abs", self(), Math::abs, Math::abs);
  }

  /** e to the power of each floating-point element. */
  default Tensor exp() {
    return Elementwise.map("exp", self(), Math::exp);
  }

  /** The natural logarithm of each floating-point element. */
  default Tensor log() {
    return Elementwise.map("log", self(), Math::log);
  }

  /** The square root of each floating-point element. */
  default Tensor sqrt() {
    return Elementwise.map("sqrt", self(), Math::sqrt);
  }

  /** The hyperbolic tangent of each floating-point element. */
  default Tensor tanh() {
    return Elementwise.map("tanh", self(), Math::tanh);
  }

  /** The logistic function of each floating-point element. */
  default Tensor sigmoid() {
    return Elementwise.map("sigmoid", self(), x -> 1 / (1 + Math.exp(-x)));
  }

  /** Probabilities that sum to 1 along an axis, without overflow for large inputs. */
  default Tensor softmax(int axis) {
    return logSoftmax(axis).exp();
  }

  /** The logarithm of {@link #softmax}, which stays accurate where that rounds to 0. */
  default Tensor logSoftmax(int axis) {
    Tensor shifted = sub(max(axis, true));
    return shifted.sub(shifted.exp().sum(axis, true).log());
  }

  /** True where an element is equal to the other's. NaN equals nothing. */
  default Tensor equalTo(Tensor other) {
    return Comparisons.compare(Relation.EQUAL, self(), other);
  }

  /** True where an element is equal to a value. */
  default Tensor equalTo(double value) {
    return equalTo(constant(value));
  }

  /** True where an element is not equal to the other's. */
  default Tensor notEqualTo(Tensor other) {
    return Comparisons.compare(Relation.NOT_EQUAL, self(), other);
  }

  /** True where an element is not equal to a value. */
  default Tensor notEqualTo(double value) {
    return notEqualTo(constant(value));
  }

  /** True where an element is less than the other's. */
  default Tensor lessThan(Tensor other) {
    return Comparisons.compare(Relation.LESS, self(), other);
  }

  /** True where an element is less than a value. */
  default Tensor lessThan(double value) {
    return lessThan(constant(value));
  }

  /** True where an element is at most the other's. */
  default Tensor atMost(Tensor other) {
    return Comparisons.compare(Relation.AT_MOST, self(), other);
  }

  /** True where an element is at most a value. */
  default Tensor atMost(double value) {
    return atMost(constant(value));
  }

  /** True where an element is greater than the other's. */
  default Tensor greaterThan(Tensor other) {
    return Comparisons.compare(Relation.GREATER, self(), other);
  }

  /** True where an element is greater than a value. */
  default Tensor greaterThan(double value) {
    return greaterThan(constant(value));
  }

  /** True where an element is at least the other's. */
  default Tensor atLeast(Tensor other) {
    return Comparisons.compare(Relation.AT_LEAST, self(), other);
  }

  /** True where an element is at least a value. */
  default Tensor atLeast(double value) {
    return atLeast(constant(value));
  }

  /** True where both bool tensors are. */
  default Tensor and(Tensor other) {
    return Comparisons.logic("and", Combine.MIN, self(), other);
  }

  /** True where either bool tensor is. */
  default Tensor or(Tensor other) {
    return Comparisons.logic("or", Combine.MAX, self(), other);
  }

  /** True where this bool tensor is false. */
  default Tensor not() {
    return Comparisons.not(self());
  }

  /** The sum of all elements. Floats accumulate in float64; other types give int64. */
  default Tensor sum() {
    return flat().sum(0);
  }

  /** The sum along an axis, which is dropped. */
  default Tensor sum(int axis) {
    return sum(axis, false);
  }

  /** The sum along an axis, which with {@code keepDims} stays, with length 1. */
  default Tensor sum(int axis, boolean keepDims) {
    return Reductions.reduce(Kind.SUM, self(), axis, keepDims);
  }

  /** The mean of all elements. It is float64 for a type that is not floating. */
  default Tensor mean() {
    return flat().mean(0);
  }

  /** The mean along an axis, which is dropped. */
  default Tensor mean(int axis) {
    return mean(axis, false);
  }

  /** The mean along an axis, which with {@code keepDims} stays, with length 1. */
  default Tensor mean(int axis, boolean keepDims) {
    return Reductions.reduce(Kind.MEAN, self(), axis, keepDims);
  }

  /** The largest of all elements. NaN wins. */
  default Tensor max() {
    return flat().max(0);
  }

  /** The largest along an axis, which is dropped. */
  default Tensor max(int axis) {
    return max(axis, false);
  }

  /** The largest along an axis, which with {@code keepDims} stays, with length 1. */
  default Tensor max(int axis, boolean keepDims) {
    return Reductions.reduce(Kind.MAX, self(), axis, keepDims);
  }

  /** The smallest of all elements. NaN wins. */
  default Tensor min() {
    return flat().min(0);
  }

  /** The smallest along an axis, which is dropped. */
  default Tensor min(int axis) {
    return min(axis, false);
  }

  /** The smallest along an axis, which with {@code keepDims} stays, with length 1. */
  default Tensor min(int axis, boolean keepDims) {
    return Reductions.reduce(Kind.MIN, self(), axis, keepDims);
  }

  /** The row-major position of the first largest element, as int64. NaN wins. */
  default Tensor argmax() {
    return flat().argmax(0);
  }

  /** The int64 position of the first largest element along an axis, which is dropped. */
  default Tensor argmax(int axis) {
    return Reductions.position(Kind.MAX, self(), axis);
  }

  /** The row-major position of the first smallest element, as int64. NaN wins. */
  default Tensor argmin() {
    return flat().argmin(0);
  }

  /** The int64 position of the first smallest element along an axis, which is dropped. */
  default Tensor argmin(int axis) {
    return Reductions.position(Kind.MIN, self(), axis);
  }

  /**
   * The matrix product over the last two axes; earlier axes broadcast. A vector counts as a row on
   * the left and as a column on the right, and that axis is dropped from the result.
   */
  default Tensor matmul(Tensor other) {
    return MatrixProduct.of(self(), other);
  }

  private Tensor self() {
    return (Tensor) this;
  }

  private Tensor flat() {
    return self().reshape(self().size());
  }

  private Tensor constant(double value) {
    return Generators.constant(self().dtype(), value);
  }
}
