package firesteel.spark

import scala.collection.mutable

/** One intercepted call: what it runs with, and its record for the report. One thread uses it. */
final class Call(val operation: String, val application: Application, var settings: Settings) {
  var backend: String = Call.Stock
  var device: Option[String] = None
  var rounds: Int = 0
  var peakBytes: Long = 0
  var bytesToDevice: Long = 0
  var bytesFromDevice: Long = 0

  /** Why the call did not run on a GPU, or not on the engine. */
  val reasons: mutable.LinkedHashSet[String] = mutable.LinkedHashSet.empty

  /** Whether one of the reasons is a fault, and not just a machine without a GPU. */
  var deservesWarning: Boolean = false

  val seconds: mutable.LinkedHashMap[String, Double] = mutable.LinkedHashMap.empty
  private var innerNanos = 0L

  def reason: Option[String] = Option.when(reasons.nonEmpty)(reasons.mkString("; "))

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
}
