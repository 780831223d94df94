package firesteel.spark.rows

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.expressions.objects.{InvokeLike, StaticInvoke}
import org.apache.spark.sql.catalyst.plans.logical.{Filter, LogicalPlan, Project}
import org.apache.spark.sql.execution.columnar.InMemoryRelation

/** Columns that are functions of a cached frame's rows, and of nothing else.
  *
  * Expressions name the cached columns by position, so equal ones have equal values.
  */
private[rows] final case class CachedRows(
    rdd: Int,
    partitions: Int,
    filters: Seq[Expression],
    columns: Seq[Expression]
)

private[rows] object CachedRows {

  /** Spark's own functions that assemble vectors. Those of other transformers may read mutable params. */
  private val PureFunctions =
    Seq(
      "org.apache.spark.ml.feature.VectorAssembler$",
      "org.apache.spark.sql.ml.InternalFunctionRegistration$"
    )

  def of(optimized: LogicalPlan): Option[CachedRows] = trace(optimized).collect {
    case (cached, filters, columns) if !(filters ++ columns).exists(_.exists(mayVary)) =>
      val rdd = cached.cacheBuilder.cachedColumnBuffers
      CachedRows(rdd.id, rdd.getNumPartitions, filters, columns)
  }

  /** The cached frame below projections and filters, the filters, and the plan's columns. */
  private def trace(plan: LogicalPlan): Option[(InMemoryRelation, Seq[Expression], Seq[Expression])] = {
    def over(child: LogicalPlan, columns: Seq[Expression])(expression: Expression): Expression = {
      val byName = AttributeMap(child.output.zip(columns))
      expression.transformUp {
        case attribute: AttributeReference => byName.getOrElse(attribute, attribute)
        case alias: Alias => alias.child
        // VectorAssembler says otherwise only so that the optimiser does not repeat it.
        case udf: ScalaUDF if isPure(udf) => udf.copy(udfDeterministic = true)
      }
    }
    plan match {
      case cached: InMemoryRelation =>
        Some((cached, Nil, cached.output.map(BindReferences.bindReference[Expression](_, cached.output))))
      case Project(own, child) =>
        trace(child).map { case (cached, filters, columns) =>
          (cached, filters, own.map(over(child, columns)))
        }
      case Filter(condition, child) =>
        trace(child).map { case (cached, filters, columns) =>
          (cached, filters :+ over(child, columns)(condition), columns)
        }
      case _ => None
    }
  }

  private def isPure(udf: ScalaUDF): Boolean = PureFunctions.exists(udf.function.getClass.getName.startsWith)

  /** A user's code may call itself deterministic, and yet read a file or a variable. */
  private def mayVary(expression: Expression): Boolean = !expression.deterministic || (expression match {
    case udf: ScalaUDF => !isPure(udf)
    case call: StaticInvoke => !call.staticObject.getName.startsWith("org.apache.spark.")
    case _: UserDefinedExpression | _: InvokeLike | _: PlanExpression[_] => true
    case other => !other.getClass.getName.startsWith("org.apache.spark.sql.catalyst.")
  })
}
