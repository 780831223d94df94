package firesteel.spark.rows

import org.apache.spark.TaskContext
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{UnsafeProjection, UnsafeRow}
import org.apache.spark.sql.types.StructType

import firesteel.engine.Native
import firesteel.spark.Obstacle
import firesteel.spark.cluster.Wire

/** Reads partitions into a table of this executor's engine. A class, unlike a lambda, spares the job
  * Spark's closure cleaner.
  *
  * @param schema the features unless they are kept already, the label and perhaps the weight
  */
private[rows] final class Ingest(table: Table, schema: StructType, hasFeatures: Boolean)
    extends ((TaskContext, Iterator[InternalRow]) => Array[Byte])
    with Serializable {
  private val label = if (hasFeatures) 1 else 0
  private val weighted = schema.length > label + 1

  /** A packed `Option[Part]`: `None` for an empty partition, or if the features to join are not here, or no longer. */
  override def apply(task: TaskContext, rows: Iterator[InternalRow]): Array[Byte] = Wire.pack {
    val (partition, placement) = (task.partitionId(), table.open())
    // A repeated stage may deal the rows out anew, so it must not take over those of an earlier attempt.
    val slot = partition + (if (table.keys.isEmpty) task.stageAttemptNumber() * task.numPartitions() else 0)
    val version = table.version(partition)
    def read() = Part.here(partition, slot, placement.guard(copy(partition, slot, rows)), placement)
    table.adopt(partition, slot, placement) match {
      case Held.All(part) => Some(part)
      case Held.Nothing if !hasFeatures => None
      case _ =>
        try Option.when(rows.hasNext)(read())
        catch { case _: Obstacle if !hasFeatures && table.version(partition) != version => None }
    }
  }

  private def copy(partition: Int, slot: Int, rows: Iterator[InternalRow]): Array[Long] = {
    lazy val toUnsafe = UnsafeProjection.create(schema)
    // Without features the cursor stays a dense vector of no elements.
    val vector = new VectorCursor
    def next(): UnsafeRow = {
      val row = rows.next() match {
        case unsafe: UnsafeRow => unsafe
        case other => toUnsafe(other)
      }
      if (hasFeatures) vector.moveTo(row, 0)
      row
    }
    // The engine refuses NaN, and so a null.
    def number(row: UnsafeRow, ordinal: Int) =
      if (row.isNullAt(ordinal)) Double.NaN else row.getDouble(ordinal)

    val first = next()
    val cols = if (hasFeatures) vector.size else -1
    val ingest = Native.openIngest(table.id, slot, cols, weighted, table.version(partition))
    try {
      val writer = new BlockWriter(ingest, vector.size, weighted)
      def add(row: UnsafeRow): Unit =
        writer.add(vector, number(row, label), if (weighted) number(row, label + 1) else 1)
      add(first)
      while (rows.hasNext) add(next())
      writer.flush()
      Native.finishIngest(ingest, table.version(partition))
    } finally Native.abandonIngest(ingest)
  }
}
