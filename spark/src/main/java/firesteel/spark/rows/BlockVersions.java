package firesteel.spark.rows;

import java.util.Map;
import java.util.WeakHashMap;
import org.apache.spark.SparkEnv;
import org.apache.spark.storage.RDDBlockId;
import scala.Option;

/**
 * Tells apart the times that this executor has stored a cached partition, since one that is computed
 * again may hold other rows. Spark makes a new {@code BlockInfo} whenever it stores a block, and keeps it
 * while the block moves between memory and disk. Only Java can reach it from outside Spark's package.
 */
final class BlockVersions {
  private static final Map<Object, Long> versions = new WeakHashMap<>();
  private static long last;

  private BlockVersions() {}

  /** 0 if the block is not here. */
  static synchronized long of(int rdd, int partition) {
    Option<?> info = SparkEnv.get().blockManager().blockInfoManager().get(new RDDBlockId(rdd, partition));
    return info.isEmpty() ? 0 : versions.computeIfAbsent(info.get(), unseen -> ++last);
  }
}
