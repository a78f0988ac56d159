package dev.paceline.error;

import org.jspecify.annotations.Nullable;

/** The kinds of failure, one for each subclass of {@link PacelineException}. */
public enum ErrorCode {
  CANCELLED,
  INVALID_ARGUMENT,
  DEADLINE_EXCEEDED,
  NOT_FOUND,
  UNAUTHENTICATED,
  RESOURCE_EXHAUSTED,
  FAILED_PRECONDITION,
  ABORTED,
  UNAVAILABLE,
  DATA_LOSS,
  OUT_OF_RANGE,
  NON_FINITE,
  FUNCTION_FAILED,
  INPUT_FAILED,
  INTERNAL;

  /** Returns a new exception of the class that has this code. */
  public PacelineException exception(
      String message, @Nullable TaskName task, @Nullable Throwable cause) {
    return switch (this) {
      case CANCELLED -> new CancelledException(message, task, cause);
      case INVALID_ARGUMENT -> new InvalidArgumentException(message, task, cause);
      case DEADLINE_EXCEEDED -> new DeadlineExceededException(message, task, cause);
      case NOT_FOUND -> new NotFoundException(message, task, cause);
      case UNAUTHENTICATED -> new UnauthenticatedException(message, task, cause);
      case RESOURCE_EXHAUSTED -> new ResourceExhaustedException(message, task, cause);
      case FAILED_PRECONDITION -> new FailedPreconditionException(message, task, cause);
      case ABORTED -> new AbortedException(message, task, cause);
      case UNAVAILABLE -> new UnavailableException(message, task, cause);
      case DATA_LOSS -> new DataLossException(message, task, cause);
      case OUT_OF_RANGE -> new OutOfRangeException(message, task, cause);
      case NON_FINITE -> new NonFiniteException(message, task, cause);
      case FUNCTION_FAILED -> new FunctionFailedException(message, task, cause);
      case INPUT_FAILED -> new InputFailedException(message, task, cause);
      case INTERNAL -> new InternalException(message, task, cause);
    };
  }
}
