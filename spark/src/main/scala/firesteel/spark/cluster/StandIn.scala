package firesteel.spark.cluster

import java.util.concurrent.atomic.AtomicLong

import scala.collection.concurrent.TrieMap
import scala.concurrent.Await
import scala.concurrent.duration.{DurationInt, FiniteDuration}
import scala.util.Try

import org.apache.spark.{FutureAction, SparkEnv, TaskContext}

import firesteel.spark.{Application, Driver}

/** Spark shows and cancels only jobs. So while a fit runs rounds without any, one idle task stands for it.
  *
  * The task takes a core. When other jobs want cores it goes to the back of the queue: the next stand-in
  * is submitted before this one ends, so that there is always one to cancel.
  */
final class StandIn(application: Application, operation: String) {
  private val (sc, wanted) = (application.sc, application.standIns)
  private var nextLook = StandIn.Patience.fromNow
  private var running = Option.empty[(Long, FutureAction[Unit])]

  /** For the fit's thread to call often. Throws what a cancelled job throws. */
  def check(): Unit = {
    if (Thread.interrupted()) throw new InterruptedException("the fit was interrupted")
    if (sc.isStopped) throw new IllegalStateException("the SparkContext was stopped during the fit")
    running.flatMap(_._2.value).foreach { outcome =>
      dismiss()
      outcome.get
    }
    if (nextLook.isOverdue()) {
      nextLook = StandIn.Patience.fromNow
      if (running.forall { case (token, _) => wanted.hasStarted(token) && othersHaveJobs }) submit()
    }
  }

  private def othersHaveJobs: Boolean = sc.statusTracker.getActiveJobIds().length > wanted.count

  private def submit(): Unit = {
    val token = wanted.add()
    val task = sc.makeRDD(Seq(token), 1).setName(s"firesteel runs $operation")
    val job = sc.submitJob(task, StandIn.idle, Seq(0), (_, _: Boolean) => (), ())
    dismiss()
    running = Some(token -> job)
  }

  /** Gives the core back, for a job of the fit's own. */
  def dismiss(): Unit = {
    running.foreach { case (token, _) => wanted.remove(token) }
    running = None
  }

  /** Lets the job end, so that the program does not stop Spark under it. It may still be queued. */
  def close(): Unit = {
    val job = running.map(_._2)
    dismiss()
    job.foreach(job => Try(Await.ready(job, 200.millis)))
  }
}

object StandIn {
  private val Patience: FiniteDuration = 500.millis

  private val idle: Iterator[Long] => Boolean = _.forall { token =>
    def isWanted = Driver.ask[Boolean](Driver.IsWanted(token, SparkEnv.get.executorId))
    while (!TaskContext.get().isInterrupted() && isWanted) Thread.sleep(10)
    true
  }

  /** The stand-ins that are to go on, on the driver. */
  final class Wanted {
    private val (last, started) = (new AtomicLong, TrieMap.empty[Long, Boolean])

    def add(): Long = {
      val token = last.incrementAndGet()
      started(token) = false
      token
    }

    def remove(token: Long): Unit = started -= token

    def count: Int = started.size

    def hasStarted(token: Long): Boolean = started.getOrElse(token, false)

    /** For the task, which has thereby started. */
    def confirm(token: Long): Boolean = started.replace(token, true).isDefined
  }
}
