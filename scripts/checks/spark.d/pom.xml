<?xml version="1.0" encoding="UTF-8"?>
<!-- Spark's jars at Spark's own versions, which Paceline's parent would raise to ours. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.paceline</groupId>
  <artifactId>spark-home</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.spark</groupId>
      <artifactId>spark-sql_2.13</artifactId>
      <version>4.3.0</version>
    </dependency>
  </dependencies>
</project>
