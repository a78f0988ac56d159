package dev.paceline.djl;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import ai.djl.engine.EngineException;
import ai.djl.ndarray.NDManager;
import dev.paceline.error.DataLossException;
import dev.paceline.error.InvalidArgumentException;
import dev.paceline.error.NotFoundException;
import dev.paceline.tensor.Tensor;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.zip.CRC32;
import java.util.zip.Deflater;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import java.util.zip.ZipOutputStream;

/**
 * The contents of a file from {@code torch.jit.save}, which travel with the model.
 *
 * @param archive the file's bytes, but with {@linkplain ScriptCode#withBuffersExposed its buffers
 *     exposed}; a tensor, so that shipping does not copy it
 * @param arguments the names of the tensors that {@code forward} takes
 */
record ScriptFile(String name, Tensor archive, ScriptCode code, List<String> arguments)
    implements Network.Blueprint {
  private static final long MAX_BYTES = 2_000_000_000;

  /** The pickle of the module starts by naming its class. */
  private static final Pattern ROOT_CLASS =
      Pattern.compile("\\x80\\x02c(__torch__[\\w.]*)\n(\\w+)\n");

  static ScriptFile read(Path file) {
    if (!Files.isRegularFile(file)) {
      throw new NotFoundException("there is no file " + file);
    }
    try (ZipFile zip = new ZipFile(file.toFile())) {
      return read(file, zip);
    } catch (IOException e) {
      throw new InvalidArgumentException(
          "%s is not a whole file from torch.jit.save: %s".formatted(file, e.getMessage()), e);
    } catch (InvalidArgumentException e) {
      throw new InvalidArgumentException("cannot train " + file + ": " + e.getMessage(), e);
    }
  }

  @Override
  public Network build(NDManager manager, Signature signature) {
    try {
      var bytes = new ByteArrayInputStream(archive.toByteArray());
      return new ScriptNetwork(Torch.loadModule(manager, bytes), code, manager);
    } catch (EngineException | IOException e) {
      throw new InvalidArgumentException(
          "libtorch %s cannot load %s: %s"
              .formatted(Torch.load().getVersion(), name, Torch.summary(e)),
          e);
    }
  }

  @Override
  public boolean needsShapes() {
    return false;
  }

  private static ScriptFile read(Path file, ZipFile zip) throws IOException {
    if (zip.stream().mapToDouble(entry -> Math.abs((double) entry.getSize())).sum() > MAX_BYTES) {
      throw new InvalidArgumentException("it holds more than the limit of 2 GB");
    }
    Map<String, String> sources = new HashMap<>();
    String pickle = "";
    var archive = new ByteArrayOutputStream();
    try (var out = new ZipOutputStream(archive)) {
      out.setLevel(Deflater.NO_COMPRESSION);
      for (ZipEntry entry : zip.stream().toList()) {
        // All entries are in one folder, which is named after the file.
        String path = entry.getName().substring(entry.getName().indexOf('/') + 1);
        byte[] bytes = contents(file, zip, entry);
        if (path.equals("data.pkl")) {
          pickle = new String(bytes, ISO_8859_1);
        } else if (path.startsWith("code/") && path.endsWith(".py")) {
          String source = new String(bytes, ISO_8859_1);
          sources.put(path, source);
          bytes = ScriptCode.withBuffersExposed(source).getBytes(ISO_8859_1);
        }
        out.putNextEntry(new ZipEntry(entry.getName()));
        out.write(bytes);
      }
    }
    Matcher root = ROOT_CLASS.matcher(pickle);
    if (sources.isEmpty() || !root.lookingAt()) {
      throw new InvalidArgumentException(
          "it holds no TorchScript code, like a file from torch.save or torch.export: write it with torch.jit.script(model).save(file)");
    }
    String rootSource = sources.getOrDefault("code/" + root.group(1).replace('.', '/') + ".py", "");
    return new ScriptFile(
        file.toString(),
        Tensor.of(archive.toByteArray()),
        ScriptCode.of(sources.values()),
        ScriptCode.arguments(rootSource, root.group(2)));
  }

  /** Checks the entry, since the copy gets a checksum of its own and so would hide damage. */
  private static byte[] contents(Path file, ZipFile zip, ZipEntry entry) throws IOException {
    try (InputStream in = zip.getInputStream(entry)) {
      byte[] bytes = in.readNBytes((int) entry.getSize());
      CRC32 checksum = new CRC32();
      checksum.update(bytes);
      if (checksum.getValue() != entry.getCrc()) {
        throw new DataLossException(
            "%s is damaged: %s fails its checksum".formatted(file, entry.getName()));
      }
      return bytes;
    }
  }
}
