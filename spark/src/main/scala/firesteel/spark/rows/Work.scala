package firesteel.spark.rows

import firesteel.engine.Native

/** What every executor does in a round. The results are added up. It may be run more than once. */
trait Work extends Serializable {

  /** About the size of the request or of the result, whichever is larger. */
  def bytes: Long

  def run(table: Long, site: Site): Array[Double]
}

/** A sum over rows, as `Native.reduce` takes it. */
final case class Op(
    statistic: String,
    cols: Int,
    width: Int,
    coefficients: Array[Double],
    shift: Array[Double]
) extends Work {
  override def bytes: Long = 8L * cols * width

  override def run(table: Long, site: Site): Array[Double] =
    Native.reduce(table, site.slots, statistic, cols, width, coefficients, shift)
}

object Op {

  /** Sums per column: stored entries of positive weight, then Σw, Σw·x and Σw·x² over stored entries. */
  val Moments: Int = 4

  def moments(cols: Int, shift: Array[Double]): Op =
    Op("moments", cols, Moments, Array.emptyDoubleArray, shift)
}

private[rows] object Sums {

  /** Into the first. */
  def add(total: Array[Double], sums: Array[Double]): Array[Double] = {
    var index = 0
    while (index < total.length) {
      total(index) += sums(index)
      index += 1
    }
    total
  }
}
