package firesteel.spark.ml

import firesteel.spark.{Call, Obstacle}
import firesteel.spark.rows.{Op, ResidentRows}

/** Each column's weighted mean and deviation, as Spark's summarizer defines them:
  * σ² = Σw(x − μ)² / (W − Σw²/W). A column `isFull` if every row of positive weight stores it.
  * A `remainder` is what rounding took from a mean.
  */
final class ColumnStats(val cols: Int) {
  val mean, remainder, deviation: Array[Double] = new Array(cols)
  val isFull: Array[Boolean] = new Array(cols)
}

object ColumnStats {

  /** One round, or two if a mean is large beside its spread. They also find values that are not finite. */
  def of(rows: ResidentRows): ColumnStats = {
    if (rows.cols > Int.MaxValue / Op.Moments - 2)
      throw Obstacle.Declined(s"${rows.cols} columns are too many")
    val (first, lostDigits) = around(rows, Array.emptyDoubleArray)
    if (lostDigits) around(rows, first.mean)._1 else first
  }

  /** A float32 has seven digits, and its coefficient, of about 1/σ, must be one too. */
  def checkFloat32(call: Call, stats: ColumnStats): Unit = {
    val cols = stats.deviation.indices
    for (col <- cols.find(col => stats.deviation(col) > 0 && stats.deviation(col) < 1e-18))
      throw Obstacle.Declined(s"feature $col is too small for spark.firesteel.precision=float32")
    val rounded = cols.find { col =>
      val size = math.abs(stats.mean(col))
      if (stats.deviation(col) > 0) size > 1e4 * stats.deviation(col) else size > 1e6
    }
    for (col <- rounded)
      call.note(
        s"feature $col has a large mean, so in float32 its spread keeps three digits or fewer; centre it, or use float64"
      )
  }

  /** From the moments around `centre`, zero if empty. Also whether Σw·x² − (Σw·x)²/W cancelled. */
  private def around(rows: ResidentRows, centre: Array[Double]): (ColumnStats, Boolean) = {
    val (cols, total) = (rows.cols, rows.labels.weightSum)
    val divisor = total - rows.labels.weightSquareSum / total
    val moments = rows.reduce(Op.moments(cols, centre))
    val stats = new ColumnStats(cols)
    var lostDigits = false
    for (col <- 0 until cols) {
      val at = col * Op.Moments
      val origin = if (centre.isEmpty) 0.0 else centre(col)
      stats.isFull(col) = moments(at) == rows.labels.positiveRows.toDouble
      // Entries that are not stored are zeros, at −origin from the centre.
      val absent = if (stats.isFull(col)) 0.0 else math.max(total - moments(at + 1), 0.0)
      val sum = moments(at + 2) - absent * origin
      val squares = moments(at + 3) + absent * origin * origin
      if (!java.lang.Double.isFinite(squares + total)) {
        throw Obstacle.BadInput(s"feature $col has values that are NaN or infinite, or too large to square")
      }
      val spread = squares - sum * (sum / total)
      lostDigits ||= spread < 1e-2 * squares
      // In a constant column every row is the same few ulps from the centre, and only rounding is left.
      val isConstant = spread <= 1e-10 * squares
      stats.mean(col) = origin + sum / total
      stats.remainder(col) = (origin - stats.mean(col)) + sum / total
      stats.deviation(col) = if (isConstant || !(divisor > 0)) 0.0 else math.sqrt(spread / divisor)
    }
    (stats, lostDigits)
  }
}
