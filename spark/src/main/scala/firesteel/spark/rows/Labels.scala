package firesteel.spark.rows

/** What the labels and weights of some rows add up to. Rows of weight zero count only in `rows`, and as
  * categories.
  */
final case class Labels(
    kind: Labels.Kind,
    rows: Long,
    positiveRows: Long,
    weightSum: Double,
    weightSquareSum: Double,
    private val details: Vector[Double]
) {

  /** Of `Classes`. */
  def classWeights: Vector[Double] = details

  /** Of `Categories`, ascending. */
  def categories: Vector[Double] = details

  /** Of `Reals`. */
  def mean: Double = details(0)

  /** Of `Reals`: Σw(y − mean)². */
  def spread: Double = details(1)

  /** Spark's unbiased variance, from a sum of weighted squared deviations. */
  def variance(spread: Double): Double = {
    val divisor = weightSum - weightSquareSum / weightSum
    if (divisor > 0) spread / divisor else 0
  }

  def +(other: Labels): Labels = Labels(
    kind,
    rows + other.rows,
    positiveRows + other.positiveRows,
    weightSum + other.weightSum,
    weightSquareSum + other.weightSquareSum,
    kind match {
      case Labels.Classes => details.zipAll(other.details, 0.0, 0.0).map { case (own, added) => own + added }
      case Labels.Categories => (details ++ other.details).distinct.sorted
      case Labels.Reals if other.weightSum == 0 => details
      case Labels.Reals =>
        val (gap, share) = (other.mean - mean, other.weightSum / (weightSum + other.weightSum))
        Vector(mean + gap * share, spread + other.spread + gap * weightSum * share * gap)
    }
  )
}

object Labels {

  /** `LabelKind` in crates/engine. */
  sealed abstract class Kind(val name: String) extends Product with Serializable
  case object Classes extends Kind("classes")
  case object Categories extends Kind("categories")
  case object Reals extends Kind("reals")
}
