package dev.paceline.djl;

import dev.paceline.error.InvalidArgumentException;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * What training needs to know of the source code in a TorchScript file. PyTorch prints that code
 * from the graph, so its layout does not depend on how the user wrote it.
 *
 * @param buffers the attributes that are a buffer in some class
 * @param assignsBuffers whether a buffer is ever given a new tensor, and not just changed in place
 */
record ScriptCode(Set<String> buffers, boolean assignsBuffers) implements Serializable {
  private static final Pattern MODULE =
      Pattern.compile("(?m)^class (\\w+)\\(Module\\):\n(?: .*\n)*+");
  private static final Pattern DECLARATIONS =
      Pattern.compile("(?m)^  __parameters__ = \\[(.*)]\n  __buffers__ = \\[(.*)]$");
  private static final Pattern QUOTED = Pattern.compile("\"([^\"]*)\"");
  private static final Pattern ASSIGNMENT = Pattern.compile("(?m)^ +self\\.(\\w+) = ");
  private static final Pattern FORWARD = Pattern.compile("(?s)\n  def forward\\((.*?)\\) -> ");
  private static final Pattern FIXED_MODE =
      Pattern.compile(
          "torch\\.(?:(\\w*dropout)_?\\(.*, (?!0\\.,)[-+.e\\d]+, (?:True|False)\\)"
              + "|(batch_norm)\\((?!.*None, None, True).*, (?:True|False), [-+.e\\d]+, )");

  /** Reads all of a file's sources, and refuses a module that would train wrongly. */
  static ScriptCode of(Collection<String> sources) {
    Set<String> buffers = new HashSet<>();
    boolean assignsBuffers = false;
    boolean hasParameters = false;
    for (String source : sources) {
      for (Matcher module = MODULE.matcher(source); module.find(); ) {
        Matcher declared = DECLARATIONS.matcher(module.group());
        boolean declares = declared.find();
        List<String> own = declares ? groups(QUOTED, declared.group(2)) : List.of();
        hasParameters |= declares && !declared.group(1).isEmpty();
        buffers.addAll(own);
        for (String attribute : groups(ASSIGNMENT, module.group())) {
          if (!own.contains(attribute)) {
            throw new InvalidArgumentException(
                "%s assigns to self.%s, which is not a buffer and so could not be kept: use register_buffer"
                    .formatted(module.group(1), attribute));
          }
          assignsBuffers = true;
        }
        refuseFixedMode(module.group());
      }
    }
    if (!hasParameters) {
      throw new InvalidArgumentException(
          "it has no parameters: save it without torch.jit.freeze or optimize_for_inference");
    }
    return new ScriptCode(Set.copyOf(buffers), assignsBuffers);
  }

  /** Returns the names of the arguments of a class's {@code forward} that have no default. */
  static List<String> arguments(String source, String className) {
    String signature =
        MODULE
            .matcher(source)
            .results()
            .filter(module -> module.group(1).equals(className))
            .flatMap(module -> groups(FORWARD, module.group()).stream())
            .findFirst()
            .orElseThrow(() -> new InvalidArgumentException(className + " has no forward method"));
    List<String> names = new ArrayList<>();
    for (String line : signature.lines().skip(1).filter(line -> !line.contains("=")).toList()) {
      String[] nameAndType = line.strip().replaceFirst(",$", "").split(": ", 2);
      if (!Set.of("Tensor", "Optional[Tensor]").contains(nameAndType[1])) {
        throw new InvalidArgumentException(
            "forward takes %s as %s, but can be given only tensors"
                .formatted(nameAndType[0], nameAndType[1]));
      }
      names.add(nameAndType[0]);
    }
    if (names.isEmpty()) {
      throw new InvalidArgumentException("forward has no argument without a default");
    }
    return List.copyOf(names);
  }

  /** Declares buffers as parameters, the only tensors of a module that DJL can reach. */
  static String withBuffersExposed(String source) {
    return DECLARATIONS.matcher(source).replaceAll("  __parameters__ = [$1$2]\n  __buffers__ = []");
  }

  private static void refuseFixedMode(String module) {
    Matcher call = FIXED_MODE.matcher(module);
    if (call.find()) {
      throw new InvalidArgumentException(
          "its %s cannot switch between training and inference, as after torch.jit.trace: use torch.jit.script"
              .formatted(call.group(1) != null ? call.group(1) : call.group(2)));
    }
  }

  private static List<String> groups(Pattern pattern, String text) {
    return pattern.matcher(text).results().map(match -> match.group(1)).toList();
  }
}
