package firesteel.spark.rows

import java.util.concurrent.atomic.AtomicLong

import scala.util.control.NonFatal

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.{Dataset, functions}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.execution.SQLExecution
import org.apache.spark.sql.types.DoubleType

import firesteel.engine.{Native, NativeLibrary}
import firesteel.spark.{Call, Log, Obstacle}

/** A data set's rows, inside the engines of its executors. */
final class ResidentRows private (call: Call, source: RDD[InternalRow], ingest: Ingest) {
  private val application = call.application
  private var parts = Vector.empty[Part]
  private var direct = Option.empty[DirectRounds]

  def cols: Int = parts.head.cols

  lazy val labels: Labels = parts.map(_.labels).reduce(_ + _)

  /** One round: the sum of `op` over all rows. */
  def reduce(op: Op): Array[Double] = {
    call.rounds += 1
    direct.flatMap(reduceDirectly(_, op)).getOrElse {
      val (sums, rebuilt) = JobRound.run(source, ingest, parts, op)
      rebuilt.foreach(replace)
      sums
    }
  }

  private def reduceDirectly(rounds: DirectRounds, op: Op): Option[Array[Double]] = {
    rounds.checkCancelled()
    try Some(rounds.reduce(op))
    catch {
      case NonFatal(cause) if !cause.isInstanceOf[Obstacle] =>
        Log.warn(s"the executor with the rows does not answer ($cause), so rounds go on as jobs")
        rounds.abandon()
        direct = None
        None
    }
  }

  /** Notes where a partition was read again, after its executor was lost or busy. */
  private def replace(rebuilt: Part): Unit = {
    val index = parts.indexWhere(_.partition == rebuilt.partition)
    if (rebuilt.cols != cols || !rebuilt.labels.agreesWith(parts(index).labels))
      throw JobRound.changed(rebuilt.partition)
    parts = parts.updated(index, rebuilt)
  }

  private def load(): Unit = {
    parts = application.sc.runJob(source, ingest).toVector.flatMap(Wire.unpack[Option[Part]])
    if (!parts.exists(_.labels.positiveRows > 0))
      throw Obstacle.BadInput("there are no rows of positive weight")
    val sizes = parts.map(_.cols).distinct
    if (sizes.size > 1) throw Obstacle.BadInput(s"vectors have different sizes, ${sizes(0)} and ${sizes(1)}")
    if (parts.forall(_.executor == parts.head.executor)) {
      direct = Some(new DirectRounds(application, ingest.table, parts))
    }

    // Executors may differ. The record names the backend with the most rows, and all reasons.
    val main = parts.groupMapReduce(_.placement)(_.labels.rows)(_ + _).maxBy(_._2)._1
    call.backend = main.backend
    call.device = Some(main.device)
    call.reasons ++= parts.flatMap(_.placement.whyNoGpu)
    call.deservesWarning ||= parts.exists(_.placement.gpuIsBroken)
  }

  private def release(): Unit = {
    val table = ingest.table
    val usages =
      application.executors.onAll(() => Option.when(NativeLibrary.isLoaded)(Native.release(table))).flatten
    call.peakBytes = usages.map(_(0)).sum
    call.bytesToDevice += usages.map(_(1)).sum
    call.bytesFromDevice += usages.map(_(2)).sum
    direct.foreach(_.awaitEnd())
  }
}

object ResidentRows {
  private val lastTable = new AtomicLong

  /** Reads the rows in one scan, and frees them when `body` ends, however it ends. */
  def using[T](call: Call, dataset: Dataset[_], features: String, label: String, weight: Option[String])(
      body: ResidentRows => T
  ): T = {
    val rows = call.time("plan") {
      val numbers = (label +: weight.toSeq).map(functions.col(_).cast(DoubleType))
      val selected = dataset.select(functions.col(features) +: numbers: _*)
      val ingest = new Ingest(lastTable.incrementAndGet(), selected.schema, call.settings)
      // As in `Dataset.rdd`: listeners see the query, and an `Observation` on it completes.
      val query = selected.queryExecution
      new ResidentRows(call, SQLExecution.withNewExecutionId(query, Some("rdd"))(query.toRdd), ingest)
    }
    try {
      call.time("ingest")(rows.load())
      body(rows)
    } finally call.time("release")(rows.release())
  }
}
