package dev.paceline.data;

import java.util.List;

/** Tensors in memory. They travel to the workers with the dataset. */
record MemorySource(Batch examples) implements Source, Source.Split {
  @Override
  public List<Source.Split> splits() {
    return List.of(this);
  }

  @Override
  public long recordBytes() {
    return examples.byteSize() / Math.max(1, examples.size());
  }

  @Override
  public long records() {
    return examples.size();
  }

  @Override
  public Source.Reader open() {
    return (from, to) -> examples.slice((int) from, (int) to);
  }
}
