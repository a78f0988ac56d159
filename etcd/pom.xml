<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0"
         xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>

  <parent>
    <groupId>dev.paceline</groupId>
    <artifactId>paceline-parent</artifactId>
    <version>0.1.0-SNAPSHOT</version>
  </parent>

  <artifactId>paceline-etcd</artifactId>
  <description>Keeps a job's rendezvous in etcd, so that no single host matters.</description>

  <dependencies>
    <dependency>
      <groupId>dev.paceline</groupId>
      <artifactId>paceline-core</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <!-- jetcd's stubs, on the gRPC transport that the core has. Its client would add Vert.x and
           a second Netty to every task, and can neither limit a call nor avoid a frozen member. -->
      <groupId>io.etcd</groupId>
      <artifactId>jetcd-grpc</artifactId>
      <version>0.8.6</version>
      <exclusions>
        <exclusion>
          <groupId>*</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <profiles>
    <profile>
      <!-- Surefire only counts skipped tests, and keeps the reason in its reports. -->
      <id>look-for-etcd</id>
      <activation>
        <property>
          <name>!skipTests</name>
        </property>
      </activation>
      <build>
        <plugins>
          <plugin>
            <artifactId>maven-antrun-plugin</artifactId>
            <executions>
              <execution>
                <id>look-for-etcd</id>
                <phase>process-test-classes</phase>
                <goals>
                  <goal>run</goal>
                </goals>
                <configuration>
                  <target>
                    <property environment="env"/>
                    <condition property="notice" value="" else="There is no etcd on the PATH, so the tests against etcd are SKIPPED. On Debian: apt install etcd-server">
                      <available file="etcd" filepath="${env.PATH}" type="file"/>
                    </condition>
                    <echo level="warning" message="${notice}"/>
                  </target>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
