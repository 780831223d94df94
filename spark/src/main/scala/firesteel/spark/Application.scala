package firesteel.spark

import java.util.concurrent.ConcurrentHashMap

import org.apache.spark.SparkContext

import firesteel.spark.rows.Executors

/** The driver's state, for as long as a SparkContext has the plugin on. */
final class Application(val sc: SparkContext) {
  val executors: Executors = new Executors(sc)
  val report: Report = new Report
  private val warned = ConcurrentHashMap.newKeySet[String]()

  /** Reads the settings. A mistake in them is an error in strict mode, and else is logged once. */
  def settings(conf: Map[String, String]): Settings = {
    val (settings, mistakes) = Settings.read(conf)
    if (settings.strict && mistakes.nonEmpty) throw new IllegalArgumentException(mistakes.mkString(" "))
    mistakes.filter(warned.add).foreach(Log.warn)
    settings
  }
}

object Application {

  /** Hooks are static, and a JVM has one SparkContext at a time. `Plugin` owns this. */
  @volatile private[spark] var current: Option[Application] = None

  def isRunning: Boolean = current.isDefined

  /** The report, as a JSON list. */
  def reportJson: String = current.fold("[]")(_.report.json)

  /** The bytes of rows and scratch that all engines hold now. */
  def heldBytes: Long = current.fold(0L)(_.executors.heldBytes)
}
