package dev.paceline.ps.internal.protocol;

import dev.paceline.ps.internal.wire.Receipt;
import java.util.LinkedHashMap;
import java.util.List;

/** The latest write that came by each lane, so that one sent again is not applied again. */
public final class Receipts {
  /** A lane is forgotten once this many others have written since. */
  private static final int MAX_LANES = 1 << 16;

  private final LinkedHashMap<Long, Receipt> latest = new LinkedHashMap<>();

  public boolean contains(Receipt receipt) {
    Receipt known = latest.get(receipt.getLane());
    return known != null && receipt.getNumber() <= known.getNumber();
  }

  public void add(Receipt receipt) {
    latest.putLast(receipt.getLane(), receipt);
    if (latest.size() > MAX_LANES) {
      latest.pollFirstEntry();
    }
  }

  /** The least recent first. */
  public List<Receipt> all() {
    return List.copyOf(latest.values());
  }
}
