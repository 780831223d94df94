package firesteel.spark.ml.scoring

import scala.collection.mutable
import scala.util.{Success, Try}

import org.apache.spark.TaskContext
import org.apache.spark.firesteel.Internals
import org.apache.spark.ml.linalg.SQLDataTypes.VectorType
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{BoundReference, JoinedRow, UnsafeProjection, UnsafeRow}
import org.apache.spark.sql.execution.metric.SQLMetric
import org.apache.spark.unsafe.Platform

import firesteel.engine.NativeModels
import firesteel.spark.base.{Log, Obstacle}
import firesteel.spark.rows.VectorCursor
import firesteel.spark.sites.Site

/** Each task has its own copy. */
private final class Batches(
    operation: String,
    spec: Site.Spec,
    scorer: Scorer,
    leastRows: Long,
    ordinal: Int,
    scored: SQLMetric
) extends Serializable {
  private var hasFailed = false
  private var rowsRead = 0L

  @transient private lazy val site = spec.inTask()

  @transient private lazy val vector = new VectorCursor

  @transient private lazy val features =
    UnsafeProjection.create(Seq(BoundReference(ordinal, VectorType, false)))

  @transient private lazy val model = {
    val id = scorer.open(site.id)
    TaskContext.get().addTaskCompletionListener[Unit](_ => NativeModels.release(id))
    id
  }

  /** The first batch is small, for a query that wants few rows. Only the first: each takes a turn at a GPU. */
  def score(rows: Iterator[InternalRow]): Iterator[InternalRow] = {
    val (most, joined) = ((Batches.Values / scorer.cols).max(1).min(Batches.MostRows), new JoinedRow)
    var (values, latestFile) = (Array.emptyDoubleArray, Internals.inputFile)
    // A row that fails must not fail the query before it is wanted.
    var ahead: Try[Unit] = Success(())
    def hasNext = {
      ahead.get
      Internals.setInputFile(latestFile)
      rows.hasNext
    }
    val sizes = Iterator(most.min(Batches.FirstRows)) ++ Iterator.continually(most)
    sizes.takeWhile(_ => hasNext).flatMap { size =>
      if (values.length < size * scorer.cols) values = new Array(size * scorer.cols)
      val batch = mutable.ArrayBuffer.empty[(InternalRow, Boolean, (AnyRef, Long, Long))]
      ahead = Try {
        var bytes = 0L
        while (batch.size < size && bytes < Batches.MostBytes && rows.hasNext) {
          val row = rows.next().copy()
          batch += ((row, spread(row, values, batch.size * scorer.cols), Internals.inputFile))
          bytes += (row match {
            case unsafe: UnsafeRow => unsafe.getSizeInBytes
            case _ => 0
          })
        }
      }
      latestFile = Internals.inputFile
      var shownFile = latestFile
      rowsRead += batch.size
      val results =
        if (rowsRead >= leastRows && batch.exists(_._2))
          run(if (batch.size == size) values else values.take(batch.size * scorer.cols))
        else None
      Iterator.tabulate(batch.size) { at =>
        val (row, isTaken, file) = batch(at)
        // `input_file_name` above must give the row's file, not that of the last one read.
        if (file != shownFile) Internals.setInputFile(file)
        shownFile = file
        val value = if (isTaken && results.isDefined) scorer.value(results.get, at * scorer.width) else null
        if (value != null) scored += 1
        joined(row, InternalRow(value))
      }
    }
  }

  /** Returns whether the engine takes the row. */
  private def spread(row: InternalRow, to: Array[Double], at: Int): Boolean =
    !hasFailed && !row.isNullAt(ordinal) && {
      row match {
        case unsafe: UnsafeRow => vector.moveToVector(unsafe, ordinal)
        case other => vector.moveToVector(features(other), 0)
      }
      val isTaken = vector.size == scorer.cols && (!vector.isSparse || scorer.takesSparse(vector.entries))
      if (isTaken) vector.spread(to, Platform.DOUBLE_ARRAY_OFFSET + 8L * at)
      isTaken
    }

  private def run(values: Array[Double]): Option[Array[Double]] =
    try Some(site.placement.guard(NativeModels.score(site.id, model, values)))
    catch {
      case obstacle: Obstacle if !spec.settings.strict =>
        Log.warn(s"$operation goes on in stock Spark: ${obstacle.reason}")
        hasFailed = true
        None
    }
}

private object Batches {
  private val Values = 1 << 19
  private val FirstRows = 512
  private val MostRows = 4096
  private val MostBytes = 16 << 20
}
