package dev.paceline;

import static com.tngtech.archunit.lang.syntax.ArchRuleDefinition.noClasses;
import static org.assertj.core.api.Assertions.assertThat;

import com.tngtech.archunit.core.domain.JavaClass;
import com.tngtech.archunit.core.domain.JavaClasses;
import com.tngtech.archunit.core.importer.ClassFileImporter;
import com.tngtech.archunit.core.importer.ImportOption;
import java.util.List;
import java.util.Set;
import org.junit.jupiter.api.Test;

class ArchitectureTest {
  private static final String ROOT = "dev.paceline";

  /** A package may use only those of earlier rows. The empty name is the root package. */
  private static final List<Set<String>> LAYERS =
      List.of(
          Set.of("error"),
          Set.of("tensor", "cluster", "storage"),
          Set.of("data", "optim", "transport"),
          Set.of("monitor"),
          Set.of("remote", "rendezvous", "checkpoint"),
          Set.of("strategy"),
          Set.of("ps", "collective"),
          Set.of("preemption"),
          Set.of("server", "train"),
          Set.of("launch"),
          Set.of(""));

  private static final JavaClasses CLASSES =
      new ClassFileImporter()
          .withImportOption(ImportOption.Predefined.DO_NOT_INCLUDE_TESTS)
          .importPackages(ROOT);

  @Test
  void packagesUseOnlyLowerLayers() {
    List<String> upward =
        CLASSES.stream()
            .flatMap(type -> type.getDirectDependenciesFromSelf().stream())
            .filter(use -> use.getTargetClass().getPackageName().startsWith(ROOT))
            .filter(use -> !mayUse(area(use.getOriginClass()), area(use.getTargetClass())))
            .map(use -> use.getDescription())
            .toList();

    assertThat(CLASSES).isNotEmpty();
    assertThat(upward).isEmpty();
  }

  @Test
  void nothingStoredUsesJavaSerialization() {
    noClasses()
        .that()
        .resideInAnyPackage("..checkpoint..", "..storage..", "..tensor..")
        .should()
        .dependOnClassesThat()
        .haveNameMatching("java\\.io\\.Object(In|Out)putStream")
        .allowEmptyShould(true)
        .check(CLASSES);
  }

  private static boolean mayUse(String user, String used) {
    return user.equals(used) || layer(used) < layer(user);
  }

  private static String area(JavaClass type) {
    String below = type.getPackageName().substring(ROOT.length());
    return below.isEmpty() ? "" : below.substring(1).split("\\.", -1)[0];
  }

  private static int layer(String area) {
    for (int row = 0; row < LAYERS.size(); row++) {
      if (LAYERS.get(row).contains(area)) {
        return row;
      }
    }
    throw new AssertionError("package " + area + " has no layer");
  }
}
