package firesteel.spark.ml.scoring

import org.apache.spark.sql.catalyst.expressions._
import org.apache.spark.sql.catalyst.plans.logical.{LocalLimit, LogicalPlan, Project, Sort, UnaryNode}
import org.apache.spark.sql.catalyst.rules.Rule
import org.apache.spark.sql.execution.{SparkPlan, SparkStrategy}

import firesteel.spark.ml.scoring.Transform.{Job, jobs, trees}

/** The optimiser's last rule: a step below each projection computes its marked functions, a batch ahead. Spark's
  * function stays behind the result, for the rows that the engine leaves.
  */
private[scoring] object Extraction extends Rule[LogicalPlan] {
  private val FewRows = 100

  final case class FiresteelScore(
      @transient job: Job,
      features: Attribute,
      result: Attribute,
      child: LogicalPlan
  ) extends UnaryNode {
    override def output: Seq[Attribute] = child.output :+ result

    override def producedAttributes: AttributeSet = AttributeSet(result)

    override protected def stringArgs: Iterator[Any] = Iterator(features, result)

    override protected def withNewChildInternal(newChild: LogicalPlan): LogicalPlan = copy(child = newChild)
  }

  object Planner extends SparkStrategy {
    override def apply(plan: LogicalPlan): Seq[SparkPlan] = plan match {
      case FiresteelScore(job, features, result, child) =>
        Seq(FiresteelScoreExec(job, features, result, planLater(child)))
      case _ => Nil
    }
  }

  override def apply(plan: LogicalPlan): LogicalPlan = if (jobs.isEmpty) plan else lightened(withSteps(plan))

  private def lightened(plan: LogicalPlan): LogicalPlan =
    if (trees.isEmpty) plan
    else
      plan.transformAllExpressions { case udf: ScalaUDF =>
        Option(trees.get(udf.function)).fold(udf)(_.lighten(udf))
      }

  /** Few rows gain nothing, and Spark plans the first rows of a sort only if nothing else lies between. */
  private def withSteps(plan: LogicalPlan): LogicalPlan = plan match {
    case LocalLimit(IntegerLiteral(rows), project: Project)
        if rows <= FewRows || project.child.isInstanceOf[Sort] =>
      plan.withNewChildren(Seq(project.mapChildren(withSteps)))
    case Project(list, child) =>
      val udfs = list.flatMap(marked(_, isCertain = true)).filter(_.deterministic).distinct
      if (udfs.isEmpty) plan.mapChildren(withSteps) else extracted(list, withSteps(child), udfs)
    case _ => plan.mapChildren(withSteps)
  }

  /** Those that are safe to compute for every row: Spark would, or their argument is a plain column. */
  private def marked(expression: Expression, isCertain: Boolean): Seq[ScalaUDF] = expression match {
    case Coalesce(Seq(_: Attribute, _: ScalaUDF)) | _: LambdaFunction => Nil
    case udf: ScalaUDF
        if jobs.containsKey(udf.function) && (isCertain || udf.children.head.isInstanceOf[Attribute]) =>
      Seq(udf)
    case _: Alias | _: ScalaUDF | _: Cast => expression.children.flatMap(marked(_, isCertain))
    case _ => expression.children.flatMap(marked(_, isCertain = false))
  }

  private def extracted(list: Seq[NamedExpression], child: LogicalPlan, udfs: Seq[ScalaUDF]): LogicalPlan = {
    val arguments = udfs.map(_.children.head match {
      case column: Attribute => column
      case other => Alias(other, "features")()
    })
    val steps = udfs.zip(arguments).map { case (udf, argument) =>
      FiresteelScore(
        jobs.get(udf.function),
        argument.toAttribute,
        AttributeReference("score", udf.dataType)(),
        child
      )
    }
    val replacements = udfs
      .zip(steps)
      .map { case (udf, step) =>
        (udf: Expression) -> Coalesce(Seq(step.result, udf.withNewChildren(Seq(step.features))))
      }
      .toMap
    def rewrite(expression: Expression): Expression =
      replacements.getOrElse(expression, expression.mapChildren(rewrite))
    val rewritten = list.map(rewrite(_).asInstanceOf[NamedExpression])
    // A scan prunes its columns by the projection just above it.
    val needed = child.output.filter(AttributeSet(rewritten.flatMap(_.references)).contains)
    val below: LogicalPlan = Project(needed ++ arguments.collect { case own: Alias => own }, child)
    Project(rewritten, steps.foldLeft(below)((input, step) => step.copy(child = input)))
  }
}
