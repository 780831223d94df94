package firesteel.spark.rows

import firesteel.engine.{EngineException, Native, NativeLibrary}
import firesteel.spark.{Obstacle, Settings}

/** The backend that an executor uses. `whyNoGpu` is set where `auto` found none that works. */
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

  /** Opens the backend that `setting` asks for, in this JVM. */
  def choose(setting: String): Placement =
    try {
      NativeLibrary.load()
      if (setting == Settings.Auto) best() else on(setting)
    } catch {
      case cause: EngineException if setting == Settings.Auto => throw Obstacle.Declined(cause.getMessage)
      case cause: EngineException => throw Obstacle.NoBackend(cause.getMessage)
    }

  private def on(backend: String): Placement =
    Placement(backend, Native.open(backend), None, gpuIsBroken = false)

  private def best(): Placement =
    try on(Settings.Cuda)
    catch {
      case cause: EngineException =>
        val isBroken = !cause.isInstanceOf[EngineException.Absent]
        on(Settings.Cpu).copy(whyNoGpu = Some(cause.getMessage), gpuIsBroken = isBroken)
    }
}
