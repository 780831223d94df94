package firesteel.spark.ml.scoring

import java.util.{Collections, WeakHashMap}

import org.apache.spark.firesteel.Internals
import org.apache.spark.sql.Dataset
import org.apache.spark.sql.catalyst.expressions.{Alias, ScalaUDF}
import org.apache.spark.sql.firesteel.SqlInternals

import firesteel.spark.calls.{Call, Dispatch}
import firesteel.spark.plans.DirectConversions
import firesteel.spark.seam.{Invocation, Links}
import firesteel.spark.sites.Site

/** `transform` of the models that gain. Spark builds its own query, so its columns, checks and optimiser all apply.
  * The model's function is only marked, for `Extraction` to find.
  */
object Transform {

  /** @param leastRows a task starts the engine once it has read so many */
  private[scoring] final class Job(
      val operation: String,
      val spec: Site.Spec,
      val scorer: Scorer,
      val leastRows: Long
  )

  /** By Spark's function, which lasts as long as any query with it. */
  private[scoring] val jobs = Collections.synchronizedMap(new WeakHashMap[AnyRef, Job])

  /** Likewise, for every function that holds such trees. */
  private[scoring] val trees = Collections.synchronizedMap(new WeakHashMap[AnyRef, SharedTrees])

  private val fits = Links.guard(
    "transform",
    Seq(
      "Extraction$",
      "Extraction$FiresteelScore",
      "Extraction$Planner$",
      "FiresteelScoreExec",
      "Batches",
      "SharedTrees"
    )
      .map("ml.scoring." + _) :+ "rows.VectorCursor": _*
  )

  def hook(invocation: Invocation): AnyRef = Scorer
    .of(invocation.self[AnyRef])
    .filter(_ => fits())
    .map { case (column, scorer) =>
      Dispatch(
        invocation.self[AnyRef].getClass.getSimpleName + ".transform",
        mark(column, scorer)(_, _),
        invocation
      )
    }
    .orNull

  private def mark(column: String, scorer: () => Scorer)(invocation: Invocation, call: Call): AnyRef = {
    val scored = invocation.stock().asInstanceOf[Dataset[_]]
    // What a fork lacks must show now, and not in the query.
    Internals.setInputFile(Internals.inputFile)
    val own = scorer()
    val leastRows = if (call.mayChoose) own.leastRows else 0
    if (own.isLight) call.preferCpu("so small a model is faster on the CPU")
    val job = new Job(call.operation, Site.probe(call), own, leastRows)
    val all = functionsOf(scored)
    all.collectFirst { case (`column`, function) => jobs.put(function, job) }: Unit
    for {
      shared <- SharedTrees.of(call.application.sc, invocation.self[AnyRef])
      earlier = functionsOf(invocation.dataset).map(_._2).toSet
      (_, function) <- all if !earlier(function)
    } trees.put(function, shared)
    // In this order: a function that `Extraction` has replaced is no longer known as MLlib's.
    DirectConversions.install(scored.sparkSession)
    SqlInternals.extend(scored.sparkSession, Extraction, Some(Extraction.Planner))
    scored
  }

  /** By the columns that they compute, the latest first. */
  private def functionsOf(query: Dataset[_]): Seq[(String, AnyRef)] =
    query.queryExecution.analyzed.flatMap(_.expressions).collect { case Alias(udf: ScalaUDF, name) =>
      name -> udf.function
    }
}
