package firesteel.spark.ml

import scala.collection.mutable

import breeze.linalg.DenseVector
import breeze.optimize.{CachedDiffFunction, DiffFunction, FirstOrderMinimizer, LBFGS}

import firesteel.spark.calls.Call

/** The solution, and the objective at the start and after each iteration. */
private[ml] final case class Minimum(point: Array[Double], history: Array[Double])

/** Breeze's optimisers, driven as Spark drives them. */
private[ml] object Optimizers {
  type Optimizer = FirstOrderMinimizer[DenseVector[Double], DiffFunction[DenseVector[Double]]]

  /** Spark gives Breeze this many. */
  val Corrections: Int = 10

  /** As Spark makes it, for points of this length. */
  def lbfgs(call: Call, length: Int, maxIterations: Int, tolerance: Double): Optimizer =
    if (length < LongLbfgs.Least) new LBFGS[DenseVector[Double]](maxIterations, Corrections, tolerance)
    else new LongLbfgs(maxIterations, Corrections, tolerance, call.driverCores)

  /** The objective leaves its argument as it is, and returns a new gradient. */
  def iterate(optimizer: Optimizer, start: Array[Double])(
      objective: Array[Double] => (Double, Array[Double])
  ): Minimum = {
    val function: DiffFunction[DenseVector[Double]] = point => {
      val (value, gradient) = objective(
        if (point.data.length == point.length && point.stride == 1) point.data else point.toArray
      )
      (value, DenseVector(gradient))
    }
    val history = mutable.ArrayBuilder.make[Double]
    var point = DenseVector(start)
    val asked = if (optimizer.isInstanceOf[LongLbfgs]) function else new CachedDiffFunction(function)
    optimizer.iterations(asked, point).foreach { state =>
      history += state.adjustedValue
      point = state.x
    }
    Minimum(point.toArray, history.result())
  }
}
