package firesteel.spark

import java.io.IOException
import java.nio.file.{Files, InvalidPathException, Paths}
import java.nio.file.StandardOpenOption.{APPEND, CREATE}

import scala.collection.mutable

import com.fasterxml.jackson.databind.node.JsonNodeFactory

/** The records of an application's calls, as JSON. */
final class Report {
  private val records = mutable.Queue.empty[String]

  def json: String = synchronized(records.mkString("[", ",", "]"))

  def add(call: Call): Unit = synchronized {
    val record = Report.render(call)
    records.enqueue(record)
    if (records.size > Report.MostRecords) records.dequeue()
    call.settings.reportFile.foreach { file =>
      try Files.writeString(Paths.get(file), record + "\n", CREATE, APPEND)
      catch {
        case cause @ (_: IOException | _: InvalidPathException) =>
          Log.warn(s"cannot append to spark.firesteel.reportFile: $cause")
      }
    }
  }
}

private object Report {
  val MostRecords: Int = 100000

  def render(call: Call): String = {
    val record = JsonNodeFactory.instance
      .objectNode()
      .put("operation", call.operation)
      .put("backend", call.backend)
      .put("device", call.device.orNull)
      .put("reason", call.reason.orNull)
      .put("rounds", call.rounds)
      .put("bytes_to_device", call.bytesToDevice)
      .put("bytes_from_device", call.bytesFromDevice)
      .put("peak_bytes", call.peakBytes)
    val seconds = record.putObject("seconds")
    call.seconds.foreachEntry((phase, value) => seconds.put(phase, value))
    record.toString
  }
}
