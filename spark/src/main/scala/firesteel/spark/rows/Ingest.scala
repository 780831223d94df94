package firesteel.spark.rows

import org.apache.spark.{SparkEnv, TaskContext}
import org.apache.spark.firesteel.Internals
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{UnsafeProjection, UnsafeRow}
import org.apache.spark.sql.types.StructType

import firesteel.engine.Native
import firesteel.spark.{Obstacle, Settings}

/** A partition with rows, and the executor that holds it. */
final case class Part(
    partition: Int,
    cols: Int,
    labels: Labels,
    executor: String,
    location: String,
    placement: Placement
)

/** Reads partitions into a table of this executor's engine.
  *
  * @param schema the features, the label and, if there is a third field, the weight
  */
private[rows] final class Ingest(val table: Long, schema: StructType, val settings: Settings)
    extends ((TaskContext, Iterator[InternalRow]) => Array[Byte])
    with Serializable {
  private val weighted = schema.length > 2

  /** As a task. A class, unlike a lambda, spares the job Spark's closure cleaner. */
  override def apply(task: TaskContext, rows: Iterator[InternalRow]): Array[Byte] =
    Wire.pack(read(task.partitionId(), rows))

  /** `None` for an empty partition. */
  def read(partition: Int, rows: Iterator[InternalRow]): Option[Part] = {
    val chosen = Placement.choose(settings.backend)
    Option.when(rows.hasNext) {
      val budget = if (chosen.backend == Settings.Cpu) settings.hostBudget else settings.deviceBudget
      // An earlier task made the table, and the GPU may have come or gone since.
      val placement = chosen.guard(Native.createTable(table, chosen.backend, budget.getOrElse(-1L))) match {
        case chosen.backend => chosen
        case Settings.Cpu => Placement.choose(Settings.Cpu)
        case _ => throw Obstacle.GpuFailed(chosen.whyNoGpu.mkString)
      }
      val (cols, labels) = placement.guard(copy(partition, rows))
      Part(partition, cols, labels, SparkEnv.get.executorId, Internals.ownLocation, placement)
    }
  }

  private def copy(partition: Int, rows: Iterator[InternalRow]): (Int, Labels) = {
    lazy val toUnsafe = UnsafeProjection.create(schema)
    val vector = new VectorCursor
    def next(): UnsafeRow = {
      val row = rows.next() match {
        case unsafe: UnsafeRow => unsafe
        case other => toUnsafe(other)
      }
      vector.moveTo(row, 0)
      row
    }
    // The engine refuses NaN, and so a null.
    def number(row: UnsafeRow, ordinal: Int) =
      if (row.isNullAt(ordinal)) Double.NaN else row.getDouble(ordinal)

    val first = next()
    val ingest = Native.openIngest(table, partition, vector.size, weighted)
    try {
      val writer = new BlockWriter(ingest, vector.size, weighted)
      def add(row: UnsafeRow): Unit = writer.add(vector, number(row, 1), if (weighted) number(row, 2) else 1)
      add(first)
      while (rows.hasNext) add(next())
      writer.flush()
      (vector.size, Labels.of(Native.finishIngest(ingest)))
    } finally Native.abandonIngest(ingest)
  }
}
