package firesteel.spark.cluster

import scala.collection.concurrent.TrieMap

import firesteel.spark.Application
import firesteel.spark.seam.Seam

/** The executors that hold the rows of running fits. They run no tasks, but they are not idle. */
final class Holders {
  private val byTable = TrieMap.empty[Long, Set[String]]

  def open(table: Long): Unit = byTable(table) = Set.empty

  def isOpen(table: Long): Boolean = byTable.contains(table)

  /** The tasks of an interrupted fit run on after its release. */
  def add(table: Long, executor: String): Unit = byTable.updateWith(table)(_.map(_ + executor)): Unit

  def release(table: Long): Unit = byTable -= table

  def contains(executor: String): Boolean = byTable.values.exists(_(executor))
}

object Holders {

  /** Takes them off the list from which dynamic allocation removes executors. */
  val seam: Seam = Seam(
    "org.apache.spark.scheduler.dynalloc.ExecutorMonitor",
    "timedOutExecutors",
    Nil,
    "scala.collection.immutable.Seq",
    "ExecutorMonitor$ShuffleCleanedEvent"
  ) { invocation =>
    val idle = invocation.stock().asInstanceOf[Seq[(String, Int)]]
    idle.filterNot { case (executor, _) => Application.current.exists(_.holders.contains(executor)) }
  }
}
