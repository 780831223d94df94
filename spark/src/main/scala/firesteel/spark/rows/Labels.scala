package firesteel.spark.rows

/** What the labels and weights of some rows add up to. Rows of weight zero count only in `rows`. */
final case class Labels(
    rows: Long,
    positiveRows: Long,
    weightSum: Double,
    weightSquareSum: Double,
    classWeights: Vector[Double]
) {
  def +(other: Labels): Labels = Labels(
    rows + other.rows,
    positiveRows + other.positiveRows,
    weightSum + other.weightSum,
    weightSquareSum + other.weightSquareSum,
    classWeights.zipAll(other.classWeights, 0.0, 0.0).map { case (own, added) => own + added }
  )

  /** Whether these may be the same rows. A shuffle can return them in another order, which rounds differently. */
  def agreesWith(other: Labels): Boolean =
    rows == other.rows && positiveRows == other.positiveRows &&
      classWeights.corresponds(other.classWeights)((own, others) => math.abs(own - others) <= 1e-9 * own)
}

object Labels {

  /** From the result of `Native.finishIngest`. */
  def of(numbers: Array[Double]): Labels =
    Labels(numbers(0).toLong, numbers(1).toLong, numbers(2), numbers(3), numbers.drop(4).toVector)
}
