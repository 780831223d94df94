package firesteel.spark.monitor

import scala.xml.{Node, NodeSeq}

import org.apache.spark.firesteel.WebUi
import org.apache.spark.firesteel.WebUi.size

import firesteel.spark.cluster.{DeviceStatus, EngineStatus}

/** Each executor's devices, and the bytes that its engine holds. */
private object ExecutorTable {
  private val Figures = Seq[(String, EngineStatus => String)](
    "On Devices" -> (status => size(status.deviceBytes)),
    "In Host Memory" -> (status => size(status.hostBytes)),
    "On Disk" -> (status => size(status.diskBytes)),
    "Sent to Devices" -> (status => size(status.bytesToDevice)),
    "Read from Devices" -> (status => size(status.bytesFromDevice)),
    "Passes" -> (_.passes.toString)
  )

  def render(answers: ExecutorPoll.Answers): Seq[Node] = {
    val rows = answers.statuses.map(status => status.executor -> row(status)) ++
      answers.silent.map(executor => executor -> silentRow(executor))
    val inOrder = rows.sortBy { case (executor, _) => (executor.toLongOption, executor) }.map(_._2)
    <section>
      <h4>Executors ({rows.size})</h4>
      {if (answers.isStale) staleNotice else NodeSeq.Empty}
      {WebUi.table("firesteel-executors", Seq("Executor", "Devices") ++ Figures.map(_._1), inOrder)}
    </section>
  }

  private def staleNotice: Node =
    <p class="alert alert-warning">An executor is slow to answer, so this table is not up to date.</p>

  private def row(status: EngineStatus): Node =
    <tr>
      <td>{status.executor}</td>
      <td>{if (status.devices.isEmpty) "CPU only" else status.devices.map(device)}</td>
      {Figures.map { case (_, figure) => <td>{figure(status)}</td> }}
    </tr>

  private def silentRow(executor: String): Node =
    <tr><td>{executor}</td><td colspan={(1 + Figures.size).toString}>No answer</td></tr>

  private def device(status: DeviceStatus): Node =
    <div>
      {s"${status.name} (${status.backend}): ${size(status.heldBytes)} of ${size(status.budgetBytes)}"}
      {status.fault.toSeq.map(fault => <div class="text-danger">{s"Failed: $fault"}</div>)}
    </div>
}
