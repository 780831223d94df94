package firesteel.spark.ml

import scala.collection.mutable

import breeze.linalg.DenseVector
import breeze.optimize.{CachedDiffFunction, DiffFunction, FirstOrderMinimizer}

import firesteel.spark.{Call, Settings}
import firesteel.spark.rows.{Op, ResidentRows}

/** Σw·ℓ/W + ½ Σⱼ ridgeⱼ·uⱼ², in the variables that Spark's optimisers see.
  *
  * A point holds u[j·width + k] = σⱼ·βⱼₖ, and then `width` intercepts if there are any. Where `isCentred`,
  * those are the margins at the mean row. The rows themselves are never scaled or centred.
  */
final class LinearObjective(
    call: Call,
    rows: ResidentRows,
    stats: ColumnStats,
    loss: String,
    width: Int,
    isCentred: Boolean,
    ridge: Array[Double]
) {
  private val cols = stats.cols
  private val slopes = cols * width
  private val scale = stats.deviation.map(deviation => if (deviation == 0) 0.0 else 1 / deviation)

  private def asStored(value: Double): Double =
    if (call.settings.precision == Settings.Float32) value.toFloat.toDouble else value

  /** The engine subtracts a mean itself where centring by algebra would cost more than two digits.
    * It can only do so in a full column, but any other has |μ| ≤ σ·√rows or so.
    */
  private val shift = Array.tabulate(cols) { col =>
    if (isCentred && stats.isFull(col) && math.abs(stats.mean(col)) * scale(col) > 100)
      asStored(stats.mean(col))
    else 0.0
  }
  private val shiftIfAny = if (shift.exists(_ != 0)) shift else Array.emptyDoubleArray

  /** What is left to centre by algebra. */
  private val offset =
    Array.tabulate(cols)(col => if (isCentred) stats.mean(col) - shift(col) + stats.remainder(col) else 0.0)

  /** From `start`, whose intercepts belong to the origin, as do the result's. Also the objective's history. */
  def minimize(
      optimizer: LinearObjective.Optimizer,
      start: Array[Double]
  ): (Array[Double], Array[Double]) = {
    val function: DiffFunction[DenseVector[Double]] = point => evaluate(point.toArray)
    val history = mutable.ArrayBuilder.make[Double]
    var point = DenseVector(moveIntercepts(start, +1))
    optimizer.iterations(new CachedDiffFunction(function), point).foreach { state =>
      history += state.adjustedValue
      point = state.x
    }
    (moveIntercepts(point.toArray, -1), history.result())
  }

  /** The same with `solver=fast`, which takes the L1 penalty on u and the bounds itself. `None` if it declines. */
  def minimizeFast(
      start: Array[Double],
      lasso: Array[Double],
      bounds: (Array[Double], Array[Double]),
      maxIterations: Int,
      tolerance: Double
  ): Option[(Array[Double], Array[Double])] = {
    val (lower, upper) = bounds
    val problem = Problem(
      loss,
      width,
      start.length > slopes,
      scale,
      offset,
      shiftIfAny,
      ridge,
      lasso,
      lower,
      upper,
      maxIterations,
      tolerance
    )
    FastSolver.minimize(call, rows, problem, moveIntercepts(start.clone(), +1)).map { case (point, history) =>
      (moveIntercepts(point, -1), history)
    }
  }

  /** Adds sign·βₖ·μ to each intercept. */
  private def moveIntercepts(point: Array[Double], sign: Int): Array[Double] = {
    if (isCentred) for (k <- 0 until width) {
      val atMean = (0 until cols).iterator.map(col => point(col * width + k) * (scale(col) * stats.mean(col)))
      point(slopes + k) += sign * atMean.sum
    }
    point
  }

  private def evaluate(point: Array[Double]): (Double, DenseVector[Double]) = {
    val coefficients = java.util.Arrays.copyOf(point, slopes + width)
    eachSlope { (col, k) =>
      coefficients(col * width + k) *= scale(col)
      coefficients(slopes + k) -= coefficients(col * width + k) * offset(col)
    }
    val sums = call.time("passes")(rows.reduce(Op(loss, cols, width, coefficients, shiftIfAny)))

    val (total, gradient) = (rows.labels.weightSum, new Array[Double](point.length))
    var penalty = 0.0
    eachSlope { (col, k) =>
      val at = col * width + k
      gradient(at) = scale(col) * (sums(at) - sums(slopes + k) * offset(col)) / total + ridge(col) * point(at)
      penalty += ridge(col) * point(at) * point(at)
    }
    for (at <- slopes until point.length) gradient(at) = sums(at) / total
    (sums.last / total + penalty / 2, DenseVector(gradient))
  }

  private def eachSlope(body: (Int, Int) => Unit): Unit = {
    var col = 0
    while (col < cols) {
      var k = 0
      while (k < width) {
        body(col, k)
        k += 1
      }
      col += 1
    }
  }
}

object LinearObjective {
  type Optimizer = FirstOrderMinimizer[DenseVector[Double], DiffFunction[DenseVector[Double]]]

  /** The ridge on u for a penalty of `strength` on u itself, or on β without standardization. */
  def ridge(stats: ColumnStats, strength: Double, standardization: Boolean): Array[Double] =
    stats.deviation.map { deviation =>
      if (standardization) strength else if (deviation == 0) 0.0 else strength / deviation / deviation
    }

  /** Likewise for an L1 penalty. */
  def lasso(stats: ColumnStats, strength: Double, standardization: Boolean): Array[Double] =
    stats.deviation.map { deviation =>
      if (standardization) strength else if (deviation == 0) 0.0 else strength / deviation
    }
}
