package firesteel.spark.calls

import org.apache.spark.api.plugin.PluginContext
import org.apache.spark.firesteel.Internals

import firesteel.spark.base.{Obstacle, Serial}
import firesteel.spark.cluster.Seat

/** What executors ask of the driver. */
object Driver {
  sealed trait Question extends Serializable
  final case class Register(seat: Seat) extends Question
  final case class IsWanted(standIn: Long, executor: String) extends Question

  /** The executor's cores and the sharers of its GPUs, or nothing if the table's fit has ended. */
  final case class Share(table: Long, executor: String) extends Question

  /** The same for the algebra, whose matrices outlive their calls. */
  final case class Resources(executor: String) extends Question

  /** Cancels the stage in which a kernel has failed. */
  final case class Abort(stage: Int, cause: Exception) extends Question

  /** Tasks are static code, and an executor has one plugin at a time. The plugin owns this. */
  @volatile private[spark] var line: Option[PluginContext] = None

  /** Spark's RPC may not see our classes, and only it can serialise an `attachment` of its own. */
  def ask[T](question: Question, attachment: AnyRef = None): T =
    line
      .getOrElse(throw Obstacle.Declined("firesteel did not start on an executor, whose log says why"))
      .ask((Serial.write(question), attachment))
      .asInstanceOf[T]

  private[spark] def answer(application: Application, message: Any): Any = {
    val (question, attachment) = message.asInstanceOf[(Array[Byte], AnyRef)]
    def resources(executor: String) =
      (Internals.cores(application.sc, executor), application.executors.sharersOf(executor))
    Serial.read[Question](question) match {
      case Register(seat) =>
        application.executors.register(seat, attachment)
        true
      // A running task would keep a decommissioned executor from leaving.
      case IsWanted(token, executor) =>
        application.standIns.confirm(token) && application.executors.isUsable(executor)
      case Share(table, executor) => Option.when(application.holders.isOpen(table))(resources(executor))
      case Resources(executor) => resources(executor)
      case Abort(stage, cause) =>
        application.kernelFailures.abort(stage, cause)
        true
    }
  }
}
