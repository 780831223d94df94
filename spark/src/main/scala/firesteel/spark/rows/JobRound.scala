package firesteel.spark.rows

import org.apache.spark.{NarrowDependency, Partition, Partitioner, TaskContext}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow

import firesteel.engine.{Native, NativeLibrary}
import firesteel.spark.Obstacle

/** A round as one ordinary job: a task per partition, which prefers the executor that holds it and
  * reads it again from its lineage anywhere else. Sums are added in partition order.
  */
private[rows] object JobRound {

  /** Sums, and the partitions that had to be read again. */
  type Partial = (Array[Double], List[Part])

  /** Beyond this many bytes of results, executors add up runs of them before the driver does. */
  private val MostDriverBytes = 64L << 20

  def run(source: RDD[InternalRow], ingest: Ingest, parts: Seq[Part], op: Op): Partial = {
    val shared = source.context.broadcast(Wire.pack(op))
    try {
      val partials = new Reduction(source, ingest, shared, parts)
      val isLarge = parts.size > 4 && op.bytes * parts.size > MostDriverBytes
      merge((if (isLarge) mergeRuns(partials) else partials.values).collect().iterator)
    } finally shared.destroy()
  }

  def changed(partition: Int): Obstacle =
    Obstacle.Declined(s"partition $partition had other rows when read again")

  private def merge(packed: Iterator[Array[Byte]]): Partial =
    packed.map(Wire.unpack[Partial]).reduce[Partial] { case ((total, rebuilt), (sums, more)) =>
      total.indices.foreach(index => total(index) += sums(index))
      (total, more ::: rebuilt)
    }

  private def mergeRuns(partials: RDD[(Int, Array[Byte])]): RDD[Array[Byte]] = {
    val count = partials.getNumPartitions
    partials
      .repartitionAndSortWithinPartitions(new Runs(count, math.sqrt(count.toDouble).toInt))
      .mapPartitions(run => Iterator(Wire.pack(merge(run.map(_._2)))))
  }

  private final class Runs(count: Int, override val numPartitions: Int) extends Partitioner {
    override def getPartition(key: Any): Int = (key.asInstanceOf[Int].toLong * numPartitions / count).toInt
  }

  private final case class Held(index: Int, parent: Partition, location: String, placement: Placement)
      extends Partition

  private final class Only(parent: RDD[InternalRow], partitions: Array[Int])
      extends NarrowDependency[InternalRow](parent) {
    override def getParents(index: Int): Seq[Int] = Seq(partitions(index))
  }

  private final class Reduction(
      source: RDD[InternalRow],
      ingest: Ingest,
      op: Broadcast[Array[Byte]],
      @transient private val parts: Seq[Part]
  ) extends RDD[(Int, Array[Byte])](source.context, Seq(new Only(source, parts.map(_.partition).toArray))) {

    override protected def getPartitions: Array[Partition] =
      parts.zipWithIndex.map { case (part, index) =>
        Held(index, source.partitions(part.partition), part.location, part.placement)
      }.toArray

    override protected def getPreferredLocations(split: Partition): Seq[String] =
      Seq(split.asInstanceOf[Held].location)

    override def compute(split: Partition, task: TaskContext): Iterator[(Int, Array[Byte])] =
      Iterator(split.index -> Wire.pack(reduce(split.asInstanceOf[Held], task)))

    private def reduce(held: Held, task: TaskContext): Partial = {
      val parent = held.parent
      val rebuilt = Option.unless(NativeLibrary.isLoaded && Native.holds(ingest.table, parent.index)) {
        ingest.read(parent.index, source.iterator(parent, task)).getOrElse(throw changed(parent.index))
      }
      val placement = rebuilt.fold(held.placement)(_.placement)
      val sums =
        placement.guard(
          Wire.unpack[Op](op.value).run(ingest.table, Array(parent.index), task.cpuAmount().toInt)
        )
      (sums, rebuilt.toList)
    }
  }
}
