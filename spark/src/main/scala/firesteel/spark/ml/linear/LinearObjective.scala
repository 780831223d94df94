package firesteel.spark.ml.linear

import firesteel.spark.base.Settings
import firesteel.spark.calls.Call
import firesteel.spark.ml.{ColumnStats, Minimum, Optimizers}
import firesteel.spark.rows.{Op, ResidentRows}

/** A loss of crates/core/src/loss.rs, with `width` margins.
  *
  * @param hasScale whether one more variable is fitted. The loss's first extra sum is its derivative.
  * @param parameters from that variable
  */
private[linear] final case class Loss(
    name: String,
    width: Int = 1,
    hasScale: Boolean = false,
    parameters: Double => Array[Double] = _ => Array.emptyDoubleArray
)

/** Σw·ℓ/W + ½ Σⱼ ridgeⱼ·uⱼ², in the variables that Spark's optimisers see.
  *
  * A point holds u[j·width + k] = σⱼ·βⱼₖ, then `width` intercepts if there are any, and then the loss's scale
  * if it has one. Where `isCentred`, the intercepts, or else zeros, are the margins at the mean row. The rows
  * themselves are never scaled or centred.
  */
private[linear] final class LinearObjective(
    call: Call,
    rows: ResidentRows,
    stats: ColumnStats,
    loss: Loss,
    isCentred: Boolean,
    ridge: Array[Double]
) {
  private val (cols, width, scale) = (stats.cols, loss.width, stats.scale)
  private val slopes = cols * width

  /** The engine subtracts a mean itself where centring by algebra would cost more than two digits. */
  private val shift = stats.shift(if (isCentred) 100 else Double.PositiveInfinity, call.settings)

  /** What is left to centre by algebra. */
  private val offset =
    Array.tabulate(cols)(col => if (isCentred) stats.mean(col) - shift(col) + stats.remainder(col) else 0.0)

  private def intercepts(point: Array[Double]): Int = point.length - slopes - (if (loss.hasScale) 1 else 0)

  /** From `start`, whose intercepts belong to the origin, as do the result's. */
  def minimize(optimizer: Optimizers.Optimizer, start: Array[Double]): Minimum = {
    val found = Optimizers.iterate(optimizer, moveIntercepts(start, +1))(evaluate)
    found.copy(point = moveIntercepts(found.point, -1))
  }

  /** The same with `solver=fast`, which takes the L1 penalty on u and the bounds itself. `None` if it is not
    * asked for, or declines.
    */
  def minimizeFast(
      start: Array[Double],
      lasso: Array[Double],
      maxIterations: Int,
      tolerance: Double,
      bounds: (Array[Double], Array[Double]) = (Array.emptyDoubleArray, Array.emptyDoubleArray)
  ): Option[Minimum] =
    Option.when(call.settings.solver == Settings.Fast)(bounds).flatMap { case (lower, upper) =>
      val problem = Problem(
        loss.name,
        loss.parameters(0),
        width,
        intercepts(start) > 0,
        scale,
        offset,
        shift.ifAny,
        ridge,
        lasso,
        lower,
        upper,
        maxIterations,
        tolerance
      )
      FastSolver.minimize(call, rows, problem, moveIntercepts(start.clone(), +1)).map { found =>
        found.copy(point = moveIntercepts(found.point, -1))
      }
    }

  /** Adds sign·βₖ·μ to each intercept. */
  private def moveIntercepts(point: Array[Double], sign: Int): Array[Double] = {
    if (isCentred) for (k <- 0 until intercepts(point)) {
      val atMean = (0 until cols).iterator.map(col => point(col * width + k) * (scale(col) * stats.mean(col)))
      point(slopes + k) += sign * atMean.sum
    }
    point
  }

  /** For the engine: the slopes, the intercepts and the loss's parameters. Each round writes it anew. */
  private lazy val coefficients = new Array[Double](slopes + width + loss.parameters(0).length)

  /** The objective and its gradient. */
  def evaluate(point: Array[Double]): (Double, Array[Double]) = {
    val fitted = slopes + intercepts(point)
    for (at <- slopes until slopes + width) coefficients(at) = if (at < fitted) point(at) else 0
    loss.parameters(point.last).copyToArray(coefficients, slopes + width): Unit
    unscale(point, coefficients)
    val sums = rows.reduce(Op(loss.name, cols, width, coefficients, shift.ifAny))

    val (total, gradient) = (rows.labels.weightSum, new Array[Double](point.length))
    val penalty = differentiate(point, sums, total, gradient)
    for (at <- slopes until fitted) gradient(at) = sums(at) / total
    if (loss.hasScale) gradient(fitted) = sums(slopes + width + 1) / total
    (sums(slopes + width) / total + penalty / 2, gradient)
  }

  /** Writes the slopes β, and takes β·offset off the intercepts. */
  private def unscale(point: Array[Double], to: Array[Double]): Unit = {
    var at, col, k = 0
    while (at < slopes) {
      to(at) = point(at) * scale(col)
      to(slopes + k) -= to(at) * offset(col)
      at += 1
      k += 1
      if (k == width) { k = 0; col += 1 }
    }
  }

  /** Writes the slopes' derivatives, and returns Σ ridge·u². */
  private def differentiate(
      point: Array[Double],
      sums: Array[Double],
      total: Double,
      to: Array[Double]
  ): Double = {
    var at, col, k = 0
    var penalty = 0.0
    while (at < slopes) {
      to(at) = scale(col) * (sums(at) - sums(slopes + k) * offset(col)) / total + ridge(col) * point(at)
      penalty += ridge(col) * point(at) * point(at)
      at += 1
      k += 1
      if (k == width) { k = 0; col += 1 }
    }
    penalty
  }
}

private[ml] object LinearObjective {

  /** The ridge on u for a penalty of `strength` on u itself, or on β without standardization. */
  def ridge(deviations: Array[Double], strength: Double, standardization: Boolean): Array[Double] =
    deviations.map { deviation =>
      if (standardization) strength else if (deviation == 0) 0.0 else strength / deviation / deviation
    }

  /** Likewise for an L1 penalty. */
  def lasso(deviations: Array[Double], strength: Double, standardization: Boolean): Array[Double] =
    deviations.map { deviation =>
      if (standardization) strength else if (deviation == 0) 0.0 else strength / deviation
    }

  /** β from a point of one margin, in units of `factor`. */
  def slopes(deviations: Array[Double], point: Array[Double], factor: Double = 1): Array[Double] =
    Array.tabulate(deviations.length)(col =>
      if (deviations(col) == 0) 0.0 else point(col) * factor / deviations(col)
    )

  def warnOfConstants(call: Call, stats: ColumnStats): Unit =
    if (stats.mean.indices.exists(col => stats.deviation(col) == 0 && stats.mean(col) != 0))
      call.warn("a constant column gets the coefficient 0, even without an intercept")
}
