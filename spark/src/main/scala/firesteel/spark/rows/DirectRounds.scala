package firesteel.spark.rows

import scala.concurrent.Await
import scala.concurrent.duration.{DurationInt, FiniteDuration}
import scala.util.Try

import org.apache.spark.{FutureAction, TaskContext}
import org.apache.spark.firesteel.Internals

import firesteel.engine.{Native, NativeLibrary}
import firesteel.spark.Application

/** Rounds on the one executor that holds every row: plain calls, and no job.
  *
  * Spark can only cancel jobs. So a fit that lasts gets one idle job, which stands for it until its
  * rows are freed.
  */
private[rows] final class DirectRounds(application: Application, table: Long, parts: Seq[Part]) {
  private val sc = application.sc
  private val partitions = parts.map(_.partition).toArray
  private val threads = Internals.coresPerExecutor(sc)
  private var standInDue = DirectRounds.Patience.fromNow
  private var standIn = Option.empty[FutureAction[Unit]]

  def reduce(op: Op): Array[Double] =
    application.executors.on(parts.head.executor)(
      DirectRounds.round(parts.head.placement, table, partitions, op, threads)
    )

  /** Throws what a cancelled job throws. */
  def checkCancelled(): Unit = {
    if (Thread.interrupted()) throw new InterruptedException("the fit was interrupted")
    if (standIn.isEmpty && standInDue.isOverdue()) {
      val task = sc.makeRDD(Seq(partitions.head -> Seq(parts.head.location)))
      standIn = Some(sc.submitJob(task, DirectRounds.idle(table), Seq(0), (_, _: Boolean) => (), ()))
    }
    standIn.flatMap(_.value).foreach { outcome =>
      outcome.get
      // It ran on an executor without the rows, and ended at once.
      standIn = None
      standInDue = DirectRounds.Patience.fromNow
    }
  }

  /** Gives the stand-in's core back, for rounds that are jobs. */
  def abandon(): Unit = standIn.foreach(_.cancel())

  /** Lets the stand-in end, so that the program does not stop Spark under it. It may still be queued. */
  def awaitEnd(): Unit = standIn.foreach(job => Try(Await.ready(job, 200.millis)))
}

private object DirectRounds {
  val Patience: FiniteDuration = 500.millis

  def round(
      placement: Placement,
      table: Long,
      partitions: Array[Int],
      op: Op,
      threads: Int
  ): () => Array[Double] =
    () => placement.guard(op.run(table, partitions, threads))

  def idle(table: Long): Iterator[Int] => Boolean = _.forall { partition =>
    def isRunning =
      NativeLibrary.isLoaded && Native.holds(table, partition) && !TaskContext.get().isInterrupted()
    while (isRunning) Thread.sleep(2)
    true
  }
}
