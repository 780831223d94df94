package firesteel.spark.rows

import firesteel.engine.EngineException
import firesteel.spark.{Obstacle, Settings}

/** The backend that an executor uses for a table. `whyNoGpu` is set where `auto` took the CPU. */
final case class Placement(backend: String, device: String, whyNoGpu: Option[String], gpuIsBroken: Boolean) {

  /** Calls the engine, turning its exceptions into obstacles. */
  def guard[T](body: => T): T =
    try body
    catch {
      case cause: EngineException.BadInput => throw Obstacle.BadInput(cause.getMessage)
      case cause: EngineException if backend == Settings.Cpu => throw Obstacle.Declined(cause.getMessage)
      case cause: EngineException => throw Obstacle.GpuFailed(s"${cause.getMessage} (on $device)")
    }
}

object Placement {

  /** From the result of `Native.openTable`. */
  def of(fields: Array[String]): Placement =
    Placement(fields(0), fields(1), Some(fields(2)).filter(_.nonEmpty), fields(3).toBoolean)
}
