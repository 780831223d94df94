package firesteel.spark.rows

import firesteel.engine.Native

/** A sum over rows, as `Native.reduce` takes it. */
final case class Op(
    statistic: String,
    cols: Int,
    width: Int,
    coefficients: Array[Double],
    shift: Array[Double]
) {

  /** About the size of the result. */
  def bytes: Long = 8L * cols * width

  def run(table: Long, partitions: Array[Int], threads: Int): Array[Double] =
    Native.reduce(table, partitions, statistic, cols, width, coefficients, shift, threads)
}

object Op {

  /** Sums per column: stored entries of positive weight, then Σw, Σw·x and Σw·x² over stored entries. */
  val Moments: Int = 4

  def moments(cols: Int, shift: Array[Double]): Op =
    Op("moments", cols, Moments, Array.emptyDoubleArray, shift)
}
