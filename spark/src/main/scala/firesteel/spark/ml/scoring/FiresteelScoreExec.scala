package firesteel.spark.ml.scoring

import org.apache.spark.rdd.RDD
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{Attribute, AttributeSet, SortOrder}
import org.apache.spark.sql.catalyst.plans.physical.Partitioning
import org.apache.spark.sql.execution.{SparkPlan, UnaryExecNode}
import org.apache.spark.sql.execution.metric.{SQLMetric, SQLMetrics}

/** Appends a model's result for `features` to each row, or null. Plans show it under its name. */
private[scoring] final case class FiresteelScoreExec(
    @transient job: Transform.Job,
    features: Attribute,
    result: Attribute,
    child: SparkPlan
) extends UnaryExecNode {
  override lazy val metrics: Map[String, SQLMetric] = Map(
    "scored" -> SQLMetrics.createMetric(sparkContext, "rows scored by the engine")
  )

  override def output: Seq[Attribute] = child.output :+ result

  override def producedAttributes: AttributeSet = AttributeSet(result)

  override def outputPartitioning: Partitioning = child.outputPartitioning

  override def outputOrdering: Seq[SortOrder] = child.outputOrdering

  override protected def stringArgs: Iterator[Any] = Iterator(features, result)

  override protected def withNewChildInternal(newChild: SparkPlan): SparkPlan = copy(child = newChild)

  override protected def doExecute(): RDD[InternalRow] = {
    val batches = new Batches(
      job.operation,
      job.spec,
      job.scorer,
      job.leastRows,
      child.output.indexWhere(_.semanticEquals(features)),
      longMetric("scored")
    )
    child.execute().mapPartitions(batches.score)
  }
}
