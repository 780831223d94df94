package org.apache.spark.firesteel

import scala.concurrent.Future
import scala.util.Try

import org.apache.spark.SparkEnv
import org.apache.spark.rpc.{IsolatedThreadSafeRpcEndpoint, RpcCallContext, RpcEndpointRef, RpcEnv}

/** The driver's end of a line to one executor, over Spark's RPC. */
final class ExecutorLine(reference: AnyRef) {
  def ask(request: Array[Byte]): Future[Array[Byte]] =
    reference.asInstanceOf[RpcEndpointRef].ask[Array[Byte]](request)
}

object ExecutorLine {

  /** Answers requests on a thread of their own. The result, sent to the driver, opens the line. */
  def listen(answer: Array[Byte] => Array[Byte]): AnyRef = {
    val endpoint = new IsolatedThreadSafeRpcEndpoint {
      override val rpcEnv: RpcEnv = SparkEnv.get.rpcEnv

      override def receiveAndReply(context: RpcCallContext): PartialFunction[Any, Unit] = {
        case request: Array[Byte] => Try(answer(request)).fold(context.sendFailure, context.reply)
      }
    }
    endpoint.rpcEnv.setupEndpoint("firesteel", endpoint)
  }
}
