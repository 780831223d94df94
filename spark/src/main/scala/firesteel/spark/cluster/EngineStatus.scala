package firesteel.spark.cluster

import org.apache.spark.SparkEnv

import firesteel.engine.{Native, NativeLibrary}

/** `budgetBytes` is that of the latest fit, or 0 before the first. */
final case class DeviceStatus(
    backend: String,
    name: String,
    heldBytes: Long,
    budgetBytes: Long,
    fault: Option[String]
)

/** What one executor's engine holds now, and what it has moved and run so far. `devices` are its open GPUs. */
final case class EngineStatus(
    executor: String,
    devices: Seq[DeviceStatus],
    hostBytes: Long,
    diskBytes: Long,
    bytesToDevice: Long,
    bytesFromDevice: Long,
    passes: Long
) {
  def deviceBytes: Long = devices.map(_.heldBytes).sum
}

object EngineStatus {
  def here(): EngineStatus = {
    val (numbers, rest) = (if (NativeLibrary.isLoaded) Native.status() else Array.fill(5)("0")).splitAt(5)
    val devices = rest.grouped(5).toVector.map { fields =>
      DeviceStatus(
        fields(0),
        fields(1),
        fields(2).toLong,
        fields(3).toLong,
        Some(fields(4)).filter(_.nonEmpty)
      )
    }
    val counts = numbers.map(_.toLong)
    EngineStatus(SparkEnv.get.executorId, devices, counts(0), counts(1), counts(2), counts(3), counts(4))
  }
}
