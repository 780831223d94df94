package firesteel.spark.rows

import org.apache.spark.{Partitioner, SparkContext, SparkEnv}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.RDD

import firesteel.spark.cluster.Wire

/** A round as one job, for results that would swamp the driver: the request is broadcast, one task on each
  * executor sums its rows, and the sums meet in a tree of shuffles, in order.
  */
private[rows] object TreeRound {

  /** The sums, if any, and the sites that they cover. Locality is only a preference: a task that runs
    * elsewhere covers none.
    */
  type Partial = (Option[Array[Double]], Set[String])

  def run(sc: SparkContext, table: Long, sites: Seq[Site], work: Work, mostBytes: Long): Partial = {
    val shared = sc.broadcast(Wire.pack(work))
    try {
      val tasks = sc.makeRDD(sites.zipWithIndex.map { case (site, index) =>
        (index -> Wire.pack(site), Seq(site.location))
      })
      var level = tasks.mapValues(sumHere(table, shared))
      val fanIn = math.ceil(math.sqrt(sites.size.toDouble)).toInt.max(2)
      while (level.getNumPartitions > 1 && level.getNumPartitions * work.bytes > mostBytes)
        level = mergeRuns(level, fanIn, work.merge)
      merge(level.values.collect().iterator, work.merge)
    } finally shared.destroy()
  }

  private def sumHere(table: Long, work: Broadcast[Array[Byte]]): Array[Byte] => Array[Byte] = packed =>
    Wire.pack[Partial] {
      val site = Wire.unpack[Site](packed)
      if (site.executor != SparkEnv.get.executorId) (None, Set.empty)
      else (Some(site.placement.guard(Wire.unpack[Work](work.value).run(table, site))), Set(site.executor))
    }

  private def merge(packed: Iterator[Array[Byte]], how: Work.Merge): Partial =
    packed.map(Wire.unpack[Partial]).reduce[Partial] { case ((total, covered), (sums, more)) =>
      ((total ++ sums).reduceOption(how), covered ++ more)
    }

  private def mergeRuns(
      level: RDD[(Int, Array[Byte])],
      fanIn: Int,
      how: Work.Merge
  ): RDD[(Int, Array[Byte])] =
    level
      .repartitionAndSortWithinPartitions(new Runs(fanIn, (level.getNumPartitions + fanIn - 1) / fanIn))
      .mapPartitionsWithIndex((index, run) => Iterator(index -> Wire.pack(merge(run.map(_._2), how))))

  private final class Runs(length: Int, override val numPartitions: Int) extends Partitioner {
    override def getPartition(key: Any): Int = key.asInstanceOf[Int] / length
  }
}
