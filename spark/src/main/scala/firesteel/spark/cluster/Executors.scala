package firesteel.spark.cluster

import java.util.concurrent.TimeoutException

import scala.collection.concurrent.TrieMap
import scala.concurrent.{Await, Future}
import scala.concurrent.duration.DurationInt
import scala.util.{Failure, Success, Try}

import org.apache.spark.{SparkContext, SparkException}
import org.apache.spark.firesteel.{ExecutorLine, Internals}

import firesteel.spark.base.Serial

/** Runs small functions in the executors' JVMs, without a job. */
final class Executors(sc: SparkContext) {
  private val known = TrieMap.empty[String, (Seat, ExecutorLine)]

  def register(seat: Seat, line: AnyRef): Unit = known(seat.executor) = (seat, new ExecutorLine(line))

  /** False once it is lost, or is being removed or decommissioned. */
  def isUsable(executor: String): Boolean = sc.isLocal || Internals.isActive(sc, executor)

  /** Of those that are usable, as preferred locations. */
  def locations: Seq[String] =
    known.values
      .collect { case (seat, _) if isUsable(seat.executor) => Internals.location(seat.host, seat.executor) }
      .toSeq
      .sorted

  /** How many executors use this one's GPUs, itself included. */
  def sharersOf(executor: String): Int = known.get(executor).fold(1) { case (own, _) =>
    known.values.count { case (seat, _) => own.sharesCardWith(seat) && isUsable(seat.executor) }.max(1)
  }

  /** Runs each function on its executor, all at once, and calls `meanwhile` until they have answered.
    * Throws the obstacle that one threw. A `Failure` means that the executor is gone, or has failed.
    */
  def gather[T](requests: Seq[(String, () => T)], meanwhile: () => Unit): Seq[Try[T]] =
    if (sc.isLocal) requests.map { case (_, body) => Success(body()) }
    else
      requests.map { case (executor, body) => executor -> ask(executor, body) }.map {
        case (executor, answer) =>
          def isPending =
            Try(Await.ready(answer, 50.millis)).failed.toOption.exists(_.isInstanceOf[TimeoutException])
          while (isPending && isUsable(executor)) meanwhile()
          answer.value.getOrElse(Failure(new SparkException(s"executor $executor is gone"))) match {
            case Success(bytes) => Success(Wire.unpack[T](bytes))
            case Failure(cause) => Failure(cause)
          }
      }

  /** The answers that arrive within a few seconds. A slower executor still runs `body`. */
  def onAll[T](body: () => T): Seq[T] =
    if (sc.isLocal) Seq(body())
    else {
      known --= known.keys.toSeq.diff(Internals.liveExecutors(sc))
      val (answers, deadline) = (known.keys.toSeq.map(ask(_, body)), 10.seconds.fromNow)
      answers.flatMap(answer => Try(Wire.unpack[T](Await.result(answer, deadline.timeLeft))).toOption)
    }

  def statuses: Seq[EngineStatus] = onAll(() => EngineStatus.here())

  private def ask(executor: String, body: () => Any): Future[Array[Byte]] =
    Future.fromTry(Try(known(executor)._2.ask(Serial.write(body)))).flatten
}

object Executors {
  val DriverId: String = "driver"

  /** Called on an executor. Returns the line to register. */
  def listen(): AnyRef =
    ExecutorLine.listen(request => Wire.pack(Serial.read[() => Any](request).apply()))
}
