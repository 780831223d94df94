package org.apache.spark.firesteel

import org.apache.spark.{ExecutorAllocationClient, SparkConf, SparkContext, SparkEnv}
import org.apache.spark.rdd.InputFileBlockHolder
import org.apache.spark.scheduler.ExecutorCacheTaskLocation
import org.apache.spark.scheduler.local.LocalSchedulerBackend
import org.apache.spark.storage.RDDBlockId

/** What Spark's core keeps private to its own packages. */
object Internals {

  /** The live configuration, of which `getConf` returns a copy. */
  def conf(sc: SparkContext): SparkConf = sc.conf

  /** `PluginContext.hostname` fails on an executor, whose RPC has no address. */
  def ownHost: String = SparkEnv.get.blockManager.blockManagerId.host

  /** A preferred location that names one executor. */
  def location(host: String, executor: String): String = ExecutorCacheTaskLocation(host, executor).toString

  def ownLocation: String = location(ownHost, SparkEnv.get.executorId)

  def liveExecutors(sc: SparkContext): Seq[String] = sc.getExecutorIds()

  /** Registered, and neither lost nor on its way out. */
  def isActive(sc: SparkContext, executor: String): Boolean = sc.schedulerBackend match {
    case client: ExecutorAllocationClient => client.isExecutorActive(executor)
    case _ => false
  }

  /** Spark deletes them when this executor ends. */
  def localFolders: Array[String] = SparkEnv.get.blockManager.diskBlockManager.localDirs.map(_.getPath)

  def localCores(sc: SparkContext): Option[Int] = sc.schedulerBackend match {
    case local: LocalSchedulerBackend => Some(local.totalCores)
    case _ => None
  }

  /** What one job may bring to the driver, if that is limited. */
  def mostResultBytes(sc: SparkContext): Option[Long] =
    Some(sc.conf.getSizeAsBytes("spark.driver.maxResultSize", "1g")).filter(_ > 0)

  def driverCores(sc: SparkContext): Int = localCores(sc).getOrElse(sc.conf.getInt("spark.driver.cores", 1))

  /** Task slots would undercount where a GPU amount limits them. */
  def cores(sc: SparkContext, executor: String): Int =
    // The status store learns of an executor a moment after the scheduler does.
    sc.statusStore
      .asOption(sc.statusStore.executorSummary(executor).totalCores)
      .filter(_ > 0)
      .getOrElse(sc.conf.getInt("spark.executor.cores", 1))

  /** Uses the one value of a partition in this JVM's share of the cache, which Spark does not drop meanwhile. */
  def withCached[T, R](rdd: Int, partition: Int)(use: T => R): Option[R] =
    SparkEnv.get.blockManager.getLocalValues(RDDBlockId(rdd, partition)).map { block =>
      // The end of the iterator releases the lock.
      try use(block.data.next().asInstanceOf[T])
      finally block.data.foreach(_ => ())
    }

  def dropCached(rdd: Int, partition: Int): Unit =
    SparkEnv.get.blockManager.removeBlock(RDDBlockId(rdd, partition))

  /** What `input_file_name` and its kin give now: a path, a start and a length. */
  def inputFile: (AnyRef, Long, Long) =
    (
      InputFileBlockHolder.getInputFilePath,
      InputFileBlockHolder.getStartOffset,
      InputFileBlockHolder.getLength
    )

  def setInputFile(file: (AnyRef, Long, Long)): Unit =
    if (file._2 < 0) InputFileBlockHolder.unset()
    else InputFileBlockHolder.set(file._1.toString, file._2, file._3)
}
