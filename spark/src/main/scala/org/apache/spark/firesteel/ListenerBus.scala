package org.apache.spark.firesteel

import org.apache.spark.SparkContext
import org.apache.spark.scheduler.SparkListenerEvent

/** The way to Spark's listeners, of which the event log is one. */
object ListenerBus {

  /** Does not wait. Once the context has stopped, the event is dropped. */
  def post(sc: SparkContext, event: SparkListenerEvent): Unit = sc.listenerBus.post(event)
}
