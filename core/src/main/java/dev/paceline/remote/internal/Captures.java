package dev.paceline.remote.internal;

import java.io.IOException;
import java.io.InputStream;
import java.lang.classfile.ClassFile;
import java.lang.classfile.MethodModel;
import java.lang.classfile.TypeKind;
import java.lang.classfile.instruction.LocalVariable;
import java.lang.constant.MethodTypeDesc;
import java.lang.invoke.MethodHandleInfo;
import java.lang.invoke.SerializedLambda;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** Names the values that a lambda captured, as its author knows them. */
final class Captures {
  static final String ENCLOSING_THIS = "the enclosing `this`";

  private Captures() {}

  static String variable(String name) {
    return "captured variable " + name;
  }

  /** Returns a phrase for each captured value. */
  static List<String> describe(SerializedLambda lambda, @Nullable ClassLoader loader) {
    List<String> phrases = new ArrayList<>();
    boolean hasReceiver = lambda.getImplMethodKind() != MethodHandleInfo.REF_invokeStatic;
    if (hasReceiver && lambda.getCapturedArgCount() > 0) {
      phrases.add(
          lambda.getImplMethodName().startsWith("lambda$")
              ? ENCLOSING_THIS + " (captured because the lambda uses a field or method of it)"
              : "the receiver of ::" + lambda.getImplMethodName());
    }
    // Captured values are the first parameters of the method that holds the lambda's body.
    var parameters = MethodTypeDesc.ofDescriptor(lambda.getImplMethodSignature()).parameterList();
    Map<Integer, String> names = namesBySlot(lambda, loader);
    int slot = phrases.size();
    for (int i = 0; phrases.size() < lambda.getCapturedArgCount(); i++) {
      String name = names.get(slot);
      phrases.add(variable(name != null ? name : "#" + (phrases.size() + 1)));
      slot += TypeKind.from(parameters.get(i)).slotSize();
    }
    return phrases;
  }

  /** Empty if the class file cannot be found, or was compiled without {@code -g}. */
  private static Map<Integer, String> namesBySlot(
      SerializedLambda lambda, @Nullable ClassLoader loader) {
    Map<Integer, String> names = new HashMap<>();
    String file = lambda.getImplClass() + ".class";
    try (InputStream in = loader == null ? null : loader.getResourceAsStream(file)) {
      if (in == null) {
        return names;
      }
      for (MethodModel method : ClassFile.of().parse(in.readAllBytes()).methods()) {
        if (method.methodName().equalsString(lambda.getImplMethodName())
            && method.code().isPresent()) {
          for (var element : method.code().get()) {
            if (element instanceof LocalVariable local) {
              names.putIfAbsent(local.slot(), local.name().stringValue());
            }
          }
        }
      }
      return names;
    } catch (IOException | IllegalArgumentException unreadable) {
      return Map.of();
    }
  }
}
