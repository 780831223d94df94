package org.apache.spark.firesteel

import scala.concurrent.{ExecutionContext, Future}
import scala.concurrent.duration.DurationInt

import org.apache.spark.SparkEnv
import org.apache.spark.rpc.{
  IsolatedThreadSafeRpcEndpoint,
  RpcCallContext,
  RpcEndpointRef,
  RpcEnv,
  RpcTimeout
}
import org.apache.spark.util.ThreadUtils

/** The driver's end of a line to one executor, over Spark's RPC. */
final class ExecutorLine(reference: AnyRef) {

  /** A pass may take any time. Spark's heartbeats tell whether the executor is still there. */
  def ask(request: Array[Byte]): Future[Array[Byte]] =
    reference.asInstanceOf[RpcEndpointRef].ask[Array[Byte]](request, new RpcTimeout(365.days, "a year"))
}

object ExecutorLine {

  /** Answers each request on a thread of its own. The result, sent to the driver, opens the line. */
  def listen(answer: Array[Byte] => Array[Byte]): AnyRef = {
    val threads = ExecutionContext.fromExecutor(ThreadUtils.newDaemonCachedThreadPool("firesteel-round"))
    val endpoint = new IsolatedThreadSafeRpcEndpoint {
      override val rpcEnv: RpcEnv = SparkEnv.get.rpcEnv

      override def receiveAndReply(context: RpcCallContext): PartialFunction[Any, Unit] = {
        case request: Array[Byte] =>
          threads.execute { () =>
            // Errors too, or the driver would wait for ever.
            try context.reply(answer(request))
            catch { case cause: Throwable => context.sendFailure(cause) }
          }
      }
    }
    endpoint.rpcEnv.setupEndpoint("firesteel", endpoint)
  }
}
