package firesteel.spark.rows

import scala.collection.concurrent.TrieMap
import scala.concurrent.{Await, Future}
import scala.concurrent.duration.{Duration, DurationInt}
import scala.util.Try

import org.apache.spark.SparkContext
import org.apache.spark.firesteel.{ExecutorLine, Internals}

import firesteel.engine.{Native, NativeLibrary}

/** Runs small functions in the executors' JVMs, without a job. */
final class Executors(sc: SparkContext) {
  private val lines = TrieMap.empty[String, ExecutorLine]

  /** Takes the message that `Executors.listen` made. */
  def register(message: Any): Unit = {
    val (executor, reference) = message.asInstanceOf[(String, AnyRef)]
    lines(executor) = new ExecutorLine(reference)
  }

  /** Throws what `body` throws, or a `NonFatal` error if the executor does not answer in Spark's RPC timeout. */
  def on[T](executor: String)(body: () => T): T =
    if (sc.isLocal) body() else Wire.unpack[T](Await.result(ask(executor, body), Duration.Inf))

  /** The answers that arrive within a few seconds. A slower executor still runs `body`. */
  def onAll[T](body: () => T): Seq[T] =
    if (sc.isLocal) Seq(body())
    else {
      lines --= lines.keys.toSeq.diff(Internals.liveExecutors(sc))
      val (answers, deadline) = (lines.keys.toSeq.map(ask(_, body)), 10.seconds.fromNow)
      answers.flatMap(answer => Try(Wire.unpack[T](Await.result(answer, deadline.timeLeft))).toOption)
    }

  def heldBytes: Long = onAll(() => if (NativeLibrary.isLoaded) Native.heldBytes() else 0L).sum

  private def ask(executor: String, body: () => Any): Future[Array[Byte]] =
    Future.fromTry(Try(lines(executor).ask(Internals.serialize(body)))).flatten
}

object Executors {
  val DriverId: String = "driver"

  /** Called on an executor. Returns the message that registers it with the driver. */
  def listen(executor: String): (String, AnyRef) =
    executor -> ExecutorLine.listen(request => Wire.pack(Internals.deserialize[() => Any](request).apply()))
}
