package firesteel.spark.algebra

import scala.collection.concurrent.TrieMap

import org.apache.spark.rdd.RDD

import firesteel.engine.NativeAlgebra
import firesteel.spark.cluster.EngineStatus

/** The cached RDDs that an application's matrices lie in. Each is dropped once no matrix uses it. */
final class Datasets {
  private val live = TrieMap.empty[Long, (RDD[Piece], Int)]
  @volatile private var heldAtCollection = 0.0

  private[algebra] def apply(id: Long): RDD[Piece] = live(id)._1

  /** Caches it. A long lineage is cut, so that a loop's tasks do not grow. */
  private[algebra] def add(rdd: RDD[Piece], parents: Iterable[Long]): Long = {
    val depth = 1 + parents.map(live(_)._2).maxOption.getOrElse(0)
    val isCut = depth >= Datasets.LongestLineage
    if (isCut) rdd.localCheckpoint() else rdd.cache()
    live(rdd.id.toLong) = (rdd.setName("firesteel matrix"), if (isCut) 0 else depth)
    rdd.id.toLong
  }

  /** A checkpoint is left to Spark's cleaner, since its descendants cannot be computed again without it. */
  private[algebra] def drop(id: Long): Unit = live.remove(id).foreach { case (rdd, _) =>
    if (!rdd.isCheckpointed && !rdd.sparkContext.isStopped) rdd.unpersist()
  }

  private[algebra] def sweep(): Unit = NativeAlgebra.unusedDatasets().foreach(drop)

  /** The collector cannot see what a matrix holds, so it is called whenever that has doubled. */
  private[algebra] def collectIfGrown(): Unit = {
    val status = EngineStatus.here()
    val held = live.size / 32.0 + (status.deviceBytes + status.hostBytes + status.diskBytes) / 2e9
    val hasGrown = held > 1 + 2 * heldAtCollection
    if (hasGrown) System.gc()
    heldAtCollection = if (hasGrown) held / 2 else heldAtCollection.min(held)
  }
}

private object Datasets {
  val LongestLineage: Int = 24
}
