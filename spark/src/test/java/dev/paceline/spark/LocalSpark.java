package dev.paceline.spark;

import org.apache.spark.sql.SparkSession;

/** One Spark in this JVM for all test classes, since it is slow to start. */
final class LocalSpark {
  static final int SLOTS = 3;

  private LocalSpark() {}

  static SparkSession session() {
    return SparkSession.builder()
        .master("local[" + SLOTS + "]")
        .config("spark.driver.host", "127.0.0.1")
        .config("spark.driver.bindAddress", "127.0.0.1")
        .config("spark.driver.maxResultSize", "1m")
        .config("spark.ui.enabled", false)
        .config("spark.sql.warehouse.dir", "target/warehouse")
        .getOrCreate();
  }
}
