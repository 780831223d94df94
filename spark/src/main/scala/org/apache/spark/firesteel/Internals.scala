package org.apache.spark.firesteel

import org.apache.spark.{SparkConf, SparkContext, SparkEnv}
import org.apache.spark.ml.util.{Instrumentation, MetadataUtils}
import org.apache.spark.scheduler.ExecutorCacheTaskLocation
import org.apache.spark.sql.types.StructField
import org.apache.spark.util.Utils

/** What Spark keeps private to its own packages. This package is the only user of it. */
object Internals {

  /** The live configuration, of which `getConf` returns a copy. */
  def conf(sc: SparkContext): SparkConf = sc.conf

  /** A preferred location that names this very executor. */
  def ownLocation: String = {
    val id = SparkEnv.get.blockManager.blockManagerId
    ExecutorCacheTaskLocation(id.host, id.executorId).toString
  }

  def liveExecutors(sc: SparkContext): Seq[String] = sc.getExecutorIds()

  def coresPerExecutor(sc: SparkContext): Int = {
    val slots = sc.maxNumConcurrentTasks(sc.resourceProfileManager.defaultResourceProfile)
    val executors = if (sc.isLocal) 1 else liveExecutors(sc).size
    math.max(1, (slots * sc.conf.getDouble("spark.task.cpus", 1)).toInt / math.max(1, executors))
  }

  def serialize(value: Any): Array[Byte] = Utils.serialize(value)

  def deserialize[T](bytes: Array[Byte]): T = Utils.deserialize[T](bytes, getClass.getClassLoader)

  def classesInMetadata(label: StructField): Option[Int] = MetadataUtils.getNumClasses(label)

  /** Runs `body` with the training log that MLlib's private methods take. */
  def instrumented[T](body: AnyRef => T): T = Instrumentation.instrumented(body)
}
