/**
 * Training on Spark. {@link dev.paceline.spark.SparkJob} runs a program in a barrier stage, and
 * {@link dev.paceline.spark.SparkRows} feeds it from a DataFrame.
 *
 * <p>In the driver and the executors Spark's libraries come before Paceline's, and its protobuf is
 * older than our generated code allows. Nothing here may therefore use the transport.
 */
@NullMarked
package dev.paceline.spark;

import org.jspecify.annotations.NullMarked;
