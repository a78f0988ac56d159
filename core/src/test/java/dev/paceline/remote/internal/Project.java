package dev.paceline.remote.internal;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.jar.Attributes;
import java.util.jar.JarEntry;
import java.util.jar.JarOutputStream;
import java.util.jar.Manifest;
import java.util.stream.Stream;
import javax.tools.ToolProvider;

/** A user's code, compiled while the test runs so that no class path here has it. */
final class Project {
  private final Path folder;
  private final Path classes;
  private final List<String> sources = new ArrayList<>();

  Project(Path parent) throws IOException {
    folder = Files.createTempDirectory(parent, "project");
    classes = Files.createDirectory(folder.resolve("classes"));
  }

  /** A project whose class {@code Main} supplies a function with this body. */
  static Project withMain(Path parent, String body) throws IOException {
    return new Project(parent)
        .source(
            "Main",
            """
            import dev.paceline.remote.RemoteSupplier;
            import java.util.*;
            public class Main implements java.util.function.Function<Object, Object> {
              public Object apply(Object captured) {
                return (RemoteSupplier<Object>) () -> { %s };
              }
            }
            """
                .formatted(body));
  }

  static URLClassLoader loader(Path... classPath) throws IOException {
    URL[] urls = new URL[classPath.length];
    for (int i = 0; i < urls.length; i++) {
      urls[i] = classPath[i].toUri().toURL();
    }
    return new URLClassLoader(urls, Project.class.getClassLoader());
  }

  Project source(String name, String text) throws IOException {
    sources.add(Files.writeString(folder.resolve(name + ".java"), text).toString());
    return this;
  }

  Project resource(String name, byte[] content) throws IOException {
    Files.createDirectories(classes.resolve(name).getParent());
    Files.write(classes.resolve(name), content);
    return this;
  }

  /** Compiles without debugging information, and returns the class folder. */
  Path compile(Path... dependencies) {
    var classPath = new StringBuilder(System.getProperty("java.class.path"));
    for (Path dependency : dependencies) {
      classPath.append(File.pathSeparator).append(dependency);
    }
    var arguments = new ArrayList<>(sources);
    arguments.addAll(List.of("-proc:none", "-d", classes.toString(), "-cp", classPath.toString()));
    if (!sources.isEmpty()) {
      var compiler = ToolProvider.getSystemJavaCompiler();
      assertThat(compiler.run(null, null, null, arguments.toArray(String[]::new))).isZero();
    }
    return classes;
  }

  /** Compiles into a jar whose manifest puts the dependencies on its class path. */
  Path jar(String name, Path... dependencies) throws IOException {
    compile(dependencies);
    return packaged(name, dependencies);
  }

  /** Packs what has been compiled. */
  Path packaged(String name, Path... dependencies) throws IOException {
    var manifest = new Manifest();
    manifest.getMainAttributes().put(Attributes.Name.MANIFEST_VERSION, "1.0");
    manifest
        .getMainAttributes()
        .put(
            Attributes.Name.CLASS_PATH,
            String.join(" ", Stream.of(dependencies).map(d -> d.toUri().getRawPath()).toList()));
    Path jar = folder.resolve(name);
    try (var out = new JarOutputStream(Files.newOutputStream(jar), manifest);
        Stream<Path> files = Files.walk(classes)) {
      for (Path file : files.filter(Files::isRegularFile).toList()) {
        out.putNextEntry(new JarEntry(classes.relativize(file).toString().replace('\\', '/')));
        Files.copy(file, out);
      }
    }
    return jar;
  }
}
