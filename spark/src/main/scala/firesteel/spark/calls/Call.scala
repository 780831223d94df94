package firesteel.spark.calls

import scala.collection.mutable
import scala.util.control.NonFatal

import org.apache.spark.firesteel.Internals

import firesteel.spark.base.{Log, Settings}

/** One intercepted call: what it runs with, and its record for the report. One thread uses it. */
final class Call(val operation: String, val application: Application, var settings: Settings) {
  val startMillis: Long = System.currentTimeMillis()
  val description: Option[String] = Option(application.sc.getLocalProperty("spark.job.description"))
  var backend: String = Call.Stock
  var device: Option[String] = None
  var executors: Int = 0
  var solver: String = Settings.SparkSolver
  var precision: String = Settings.Float64
  var restarts: Int = 0
  var rounds: Int = 0

  /** The rows whose features were read from Spark, and not found in the engine. */
  var rowsRead: Long = 0

  /** Of those, the rows that the engine made from plain columns. */
  var rowsAssembled: Long = 0
  var peakBytes: Long = 0
  var bytesToDevice: Long = 0
  var bytesFromDevice: Long = 0
  var bytesToDisk: Long = 0

  /** What else happened that the user should know. */
  val notes: mutable.LinkedHashSet[String] = mutable.LinkedHashSet.empty

  /** Why the call did not run on a GPU, or not on the engine. */
  val reasons: mutable.LinkedHashSet[String] = mutable.LinkedHashSet.empty

  /** Whether one of the reasons is a fault, and not just a machine without a GPU. */
  var deservesWarning: Boolean = false

  val seconds: mutable.LinkedHashMap[String, Double] = mutable.LinkedHashMap.empty
  private var innerNanos = 0L
  private val warned = mutable.Set.empty[String]

  def driverCores: Int = Internals.driverCores(application.sc)

  def reason: Option[String] = Option.when(reasons.nonEmpty)(reasons.mkString("; "))

  def beginRound(): Unit = {
    rounds += 1
    Log.round(operation, rounds)
  }

  /** For work that `spark.firesteel.precision` does not apply to. */
  def useFloat64(): Unit = settings = settings.copy(precision = Settings.Float64)

  /** Whether small work may be left to Spark. A named backend and strict mode run everything on the engine. */
  def mayChoose: Boolean = settings.backend == Settings.Auto && !settings.strict

  /** For work that would not gain from a GPU. A backend that the user named stays. */
  def preferCpu(reason: String): Unit = if (settings.backend == Settings.Auto) {
    settings = settings.copy(backend = Settings.Cpu)
    reasons += reason
  }

  /** Each usage is a peak, and the bytes to the device, from it and to the disk. */
  def addTraffic(usages: Seq[Seq[Long]]): Unit = {
    bytesToDevice += usages.map(_(1)).sum
    bytesFromDevice += usages.map(_(2)).sum
    bytesToDisk += usages.map(_(3)).sum
  }

  def note(text: String): Unit = if (notes.add(text)) warn(text)

  /** In the log alone, once, as Spark would have warned of its input. */
  def warn(text: String): Unit = if (warned.add(text)) Log.warn(s"$operation: $text")

  /** Adds the time of `body` to `phase`, less that of the phases inside it. */
  def time[T](phase: String)(body: => T): T = {
    val (start, innerBefore) = (System.nanoTime(), innerNanos)
    try body
    finally {
      val own = System.nanoTime() - start - (innerNanos - innerBefore)
      seconds(phase) = seconds.getOrElse(phase, 0.0) + own / 1e9
      innerNanos += own
    }
  }
}

object Call {
  val Stock: String = "spark"
  val StockPhase: String = "stock"

  /** Runs `body` as a call of the report, whether or not it fails. */
  def reported[T](operation: String, application: Application, conf: Map[String, String])(
      body: Call => T
  ): T = {
    val call = new Call(operation, application, application.settings(conf))
    application.report.begin(call)
    try call.time("other")(body(call))
    catch {
      case NonFatal(cause) =>
        call.notes += s"it failed with ${cause.toString.linesIterator.next()}"
        throw cause
    } finally application.report.add(call)
  }
}
