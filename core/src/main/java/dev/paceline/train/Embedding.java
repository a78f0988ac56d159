package dev.paceline.train;

import dev.paceline.strategy.Pooling;
import dev.paceline.strategy.TableSpec;
import java.io.Serializable;
import org.jspecify.annotations.Nullable;

/**
 * An input of a {@link Model} that is looked up in an {@link dev.paceline.strategy.EmbeddingTable}.
 * The model finds the rows in its batch, and gives their gradient, under the input's name.
 *
 * {@snippet :
 * Embedding item = Embedding.of("items", "itemId", TableSpec.ofWidth(32));
 * Embedding history = item.again("history", "seenIds").pooled(Pooling.MEAN);
 * }
 *
 * @param input what the model calls the rows
 * @param ids the batch's tensor of ids, or for a pooled input its id lists
 * @param table what parameter groups, checkpoints and exports call the table
 * @param pooling null if each id gives a row of its own
 */
public record Embedding(
    String input, String ids, String table, TableSpec spec, @Nullable Pooling pooling)
    implements Serializable {
  /** An input and its table, both of this name. It has the shape of the ids, and then the width. */
  public static Embedding of(String name, String ids, TableSpec spec) {
    return new Embedding(name, ids, name, spec, null);
  }

  /** Returns this input, pooled over each id list or over the last axis of a tensor of ids. */
  public Embedding pooled(Pooling how) {
    return new Embedding(input, ids, table, spec, how);
  }

  /** Returns another input from the same table, without pooling. */
  public Embedding again(String otherInput, String otherIds) {
    return new Embedding(otherInput, otherIds, table, spec, null);
  }
}
