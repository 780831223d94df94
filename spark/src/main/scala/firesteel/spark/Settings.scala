package firesteel.spark

import java.util.Locale

import scala.collection.mutable
import scala.util.Try

import org.apache.commons.text.similarity.LevenshteinDistance
import org.apache.spark.network.util.JavaUtils

/** The `spark.firesteel.*` settings at the time of a call. A budget of `None` is the engine's to choose. */
final case class Settings(
    backend: String,
    strict: Boolean,
    deviceBudget: Option[Long],
    hostBudget: Option[Long],
    reportFile: Option[String]
)

object Settings {
  private val Prefix = "spark.firesteel."
  val Enabled: String = Prefix + "enabled"

  val Auto: String = "auto"
  val Cuda: String = "cuda"
  val Cpu: String = "cpu"
  val Off: String = "off"

  /** The settings, and a sentence for each key or value that is not known. */
  def read(conf: Map[String, String]): (Settings, Seq[String]) = {
    val reader = new Reader(conf)
    val settings = Settings(
      backend = reader.choice("backend", Auto, Cuda, "opencl", Cpu, Off),
      strict = reader.choice("strict", "false", "true").toBoolean,
      deviceBudget = reader.size("memory.device"),
      hostBudget = reader.size("memory.host").orElse(containerBudget(conf)),
      reportFile = reader.text("reportFile")
    )
    reader.choice("enabled", "false", "true")
    reader.choice("precision", "float64")
    reader.choice("solver", "spark")
    (settings, reader.mistakes)
  }

  def backendIn(conf: Map[String, String]): String = read(conf)._1.backend

  /** YARN and Kubernetes kill an executor that outgrows its container: take half of its room off the heap. */
  private def containerBudget(conf: Map[String, String]): Option[Long] =
    conf.get("spark.master").filter(master => master == "yarn" || master.startsWith("k8s")).map { _ =>
      def mib(key: String) = conf.get(key).map(JavaUtils.byteStringAsMb)
      val factor = conf.get("spark.executor.memoryOverheadFactor").fold(0.1)(_.toDouble)
      val usual = (factor * mib("spark.executor.memory").getOrElse(1024L)).toLong.max(384L)
      val hasOffHeap = conf.get("spark.memory.offHeap.enabled").exists(_.trim.toBoolean)
      val offHeap =
        conf.get("spark.memory.offHeap.size").filter(_ => hasOffHeap).map(JavaUtils.byteStringAsBytes)
      ((mib("spark.executor.memoryOverhead").getOrElse(usual) << 20) + offHeap.getOrElse(0L)) / 2
    }

  private final class Reader(conf: Map[String, String]) {
    private val known = mutable.Buffer.empty[String]
    private val badValues = mutable.Buffer.empty[String]

    def text(name: String): Option[String] = {
      known += Prefix + name
      conf.get(Prefix + name).map(_.trim).filter(_.nonEmpty)
    }

    /** The first of `valid` is the default. */
    def choice(name: String, valid: String*): String =
      parsed(name, typed => s"The nearest valid value is '${nearest(typed, valid)}'.") { typed =>
        valid.find(_.equalsIgnoreCase(typed))
      }.getOrElse(valid.head)

    def size(name: String): Option[Long] =
      parsed(name, _ => "Give a size such as '512m' or '8g'.")(typed =>
        Try(JavaUtils.byteStringAsBytes(typed)).toOption
      )

    private def parsed[T](name: String, advice: String => String)(parse: String => Option[T]): Option[T] =
      text(name).flatMap { typed =>
        val value = parse(typed)
        if (value.isEmpty) badValues += s"'$typed' is not a value of $Prefix$name. ${advice(typed)}"
        value
      }

    def mistakes: Seq[String] = {
      val unknown =
        conf.keys.filter(key => key.toLowerCase(Locale.ROOT).startsWith(Prefix) && !known.contains(key))
      badValues.toSeq ++ unknown.toSeq.sorted.map { key =>
        s"$key is not a setting. The nearest valid one is ${nearest(key, known.toSeq)}."
      }
    }

    private def nearest(typed: String, valid: Seq[String]): String =
      valid.minBy(LevenshteinDistance.getDefaultInstance.apply(typed.toLowerCase(Locale.ROOT), _).intValue)
  }
}
