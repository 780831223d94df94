package org.apache.spark.firesteel

import org.apache.spark.{ExecutorAllocationClient, SparkConf, SparkContext, SparkEnv}
import org.apache.spark.ml.util.{Instrumentation, MetadataUtils}
import org.apache.spark.scheduler.ExecutorCacheTaskLocation
import org.apache.spark.sql.types.StructField
import org.apache.spark.util.Utils

/** What Spark keeps private to its own packages. */
object Internals {

  /** The live configuration, of which `getConf` returns a copy. */
  def conf(sc: SparkContext): SparkConf = sc.conf

  /** A preferred location that names this very executor. */
  def ownLocation: String = {
    val id = SparkEnv.get.blockManager.blockManagerId
    ExecutorCacheTaskLocation(id.host, id.executorId).toString
  }

  def liveExecutors(sc: SparkContext): Seq[String] = sc.getExecutorIds()

  /** Registered, and neither lost nor on its way out. */
  def isActive(sc: SparkContext, executor: String): Boolean = sc.schedulerBackend match {
    case client: ExecutorAllocationClient => client.isExecutorActive(executor)
    case _ => false
  }

  /** Spark deletes them when this executor ends. */
  def localFolders: Array[String] = SparkEnv.get.blockManager.diskBlockManager.localDirs.map(_.getPath)

  def coresPerExecutor(sc: SparkContext): Int = {
    val (profile, perTask) =
      (sc.resourceProfileManager.defaultResourceProfile, sc.conf.getDouble("spark.task.cpus", 1))
    // Task slots would undercount where a GPU amount limits them.
    val known =
      if (sc.isLocal) Nil else sc.statusStore.executorList(activeOnly = true).map(_.totalCores).filter(_ > 0)
    val slots = sc.maxNumConcurrentTasks(profile) / (if (sc.isLocal) 1 else liveExecutors(sc).size.max(1))
    known.minOption
      .orElse(sc.conf.getOption("spark.executor.cores").filterNot(_ => sc.isLocal).map(_.toInt))
      .getOrElse((slots * perTask).toInt)
      .max(1)
  }

  def serialize(value: Any): Array[Byte] = Utils.serialize(value)

  def deserialize[T](bytes: Array[Byte]): T = Utils.deserialize[T](bytes, getClass.getClassLoader)

  def classesInMetadata(label: StructField): Option[Int] = MetadataUtils.getNumClasses(label)

  /** Runs `body` with the training log that MLlib's private methods take. */
  def instrumented[T](body: AnyRef => T): T = Instrumentation.instrumented(body)
}
