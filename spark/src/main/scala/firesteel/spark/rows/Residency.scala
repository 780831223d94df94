package firesteel.spark.rows

import java.util.concurrent.TimeUnit
import java.util.concurrent.atomic.AtomicLong
import java.util.concurrent.locks.ReentrantLock

import scala.collection.mutable
import scala.concurrent.{ExecutionContext, Future}

import org.apache.spark.scheduler.{SparkListener, SparkListenerUnpersistRDD}

import firesteel.engine.{Native, NativeLibrary}
import firesteel.spark.{Application, Settings}

/** The driver's side of keeping rows between fits: it names the columns, and frees them on unpersist. */
final class Residency(application: Application) extends SparkListener {
  private val lastKey = new AtomicLong

  /** For each cached RDD, its columns in order of use. */
  private val frames = mutable.Map.empty[Int, mutable.LinkedHashMap[Any, Residency.Column]]

  private[rows] def columns(
      rows: CachedRows,
      labels: Labels.Kind,
      settings: Settings
  ): (Residency.Column, Residency.Keys) =
    synchronized {
      val known = frames.getOrElseUpdate(rows.rdd, mutable.LinkedHashMap.empty)
      def column(identity: Any): Residency.Column = {
        val column = known.remove(identity).getOrElse(new Residency.Column(lastKey.incrementAndGet()))
        known(identity) = column
        if (known.size > Residency.MostColumns) known -= known.head._1
        column
      }
      val features = column((rows.filters, rows.columns.head, settings.precision))
      (
        features,
        Residency.Keys(rows.rdd, features.key, column((features.key, rows.columns.tail, labels)).key)
      )
    }

  /** The listeners' thread must not wait for executors. */
  override def onUnpersistRDD(event: SparkListenerUnpersistRDD): Unit =
    if (synchronized(frames.contains(event.rddId))) Future(sweep())(ExecutionContext.global): Unit

  /** Frees what is no longer cached. Each fit ends with this too, since Spark may drop an event. */
  private[rows] def sweep(alsoKnown: Option[Int] = None): Unit = {
    val cached = application.sc.getPersistentRDDs.keySet
    val gone = synchronized {
      val gone = (frames.keys ++ alsoKnown).toSet.diff(cached).toVector
      frames --= gone
      gone
    }
    if (gone.nonEmpty) application.executors.onAll(Residency.forget(gone)): Unit
  }
}

private[rows] object Residency {
  private val MostColumns = 64

  final case class Keys(rdd: Int, features: Long, targets: Long)

  final class Column(val key: Long) {
    private val lock = new ReentrantLock

    /** Of each partition, after the last load. */
    var holders: Map[Int, String] = Map.empty

    /** Fits lock their features while they load, so that fits at once copy them once. */
    def locked[T](meanwhile: () => Unit)(body: => T): T = {
      while (!lock.tryLock(50, TimeUnit.MILLISECONDS)) meanwhile()
      try body
      finally lock.unlock()
    }
  }

  private def forget(rdds: Seq[Int]): () => Unit =
    () => if (NativeLibrary.isLoaded) rdds.foreach(rdd => Native.forget(rdd.toLong))
}
