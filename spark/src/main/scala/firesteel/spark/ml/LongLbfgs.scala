package firesteel.spark.ml

import breeze.linalg.DenseVector
import breeze.linalg.operators.OpMulInner
import breeze.math.MutableInnerProductModule
import breeze.optimize._

import firesteel.engine.Native
import firesteel.spark.ml.Estimators.onDriver

/** The steps of Breeze's `LBFGS`, with its line search and its stopping rule, for long vectors. Only the order of
  * the sums differs. The arithmetic is on all of the driver's cores, and in place: the first touch of a fresh
  * array takes longer than a pass on a GPU.
  *
  * So a state's vectors last only until the next state, and the objective must return a gradient of its own.
  */
private[ml] final class LongLbfgs(maxIterations: Int, corrections: Int, tolerance: Double, cores: Int)
    extends FirstOrderMinimizer[DenseVector[Double], DiffFunction[DenseVector[Double]]](
      FirstOrderMinimizer.defaultConvergenceCheck(maxIterations, tolerance)(LongLbfgs.space(cores))
    )(LongLbfgs.space(cores)) {
  import LongLbfgs.{Absent, Correction}

  private type V = DenseVector[Double]

  /** The newest first. */
  type History = Vector[Correction]

  private var direction, trial = Absent

  /** The step that led to `trial`, and the objective there. */
  private var tried: Option[(Double, (Double, V))] = None

  override protected def initialState(f: DiffFunction[V], start: V): State = {
    direction = new Array(start.length)
    trial = new Array(start.length)
    tried = None
    super.initialState(f, start.copy)
  }

  override protected def initialHistory(f: DiffFunction[V], start: V): History = Vector.empty

  /** The two-loop recursion. Each sweep also takes the inner product that the next one needs. */
  override protected def chooseDescentDirection(state: State, f: DiffFunction[V]): V = {
    val history = state.history
    def probe(at: Int)(pick: Correction => Array[Double]) = history.lift(at).fold(Absent)(pick)
    val scale = history.headOption.fold(1.0) { newest =>
      if (!(newest.curvature >= 0)) throw new NaNHistory
      newest.curvature / dot(newest.change, newest.change)
    }
    var inner = sweep(direction, from = state.grad.data, probe = probe(0)(_.step))
    val shares = for ((own, at) <- history.zipWithIndex) yield {
      val share = inner / own.curvature
      if (share.isNaN) throw new NaNHistory
      inner = sweep(direction, factor = -share, term = own.change, probe = probe(at + 1)(_.step))
      share
    }
    // The second loop is linear, so it can work on the negative.
    inner = sweep(direction, own = -scale, probe = probe(history.size - 1)(_.change))
    for ((own, at) <- history.zipWithIndex.reverse) {
      val factor = -shares(at) - inner / own.curvature
      inner = sweep(direction, factor = factor, term = own.step, probe = probe(at - 1)(_.change))
    }
    DenseVector(direction)
  }

  override protected def determineStepSize(state: State, f: DiffFunction[V], along: V): Double = {
    def visit(size: Double) = {
      val found = calculateObjective(f, takeStep(state, along, size), state.history)
      tried = Some(size -> found)
      found
    }
    val line: DiffFunction[Double] = size => {
      val (value, gradient) = if (size == 0) (state.value, state.grad) else visit(size)
      (value, dot(gradient.data, along.data))
    }
    tried = None
    val search = new StrongWolfeLineSearch(maxZoomIter = 10, maxLineSearchIter = 10)
    val size = search.minimize(line, if (state.iter == 0) 1 / length(along) else 1.0)
    if (size * length(state.grad) < 1e-10) throw new StepSizeUnderflow
    size
  }

  override protected def takeStep(state: State, along: V, size: Double): V = {
    tried = tried.filter(_._1 == size)
    if (tried.isEmpty) sweep(trial, from = along.data, own = size, factor = 1, term = state.x.data): Unit
    DenseVector(trial)
  }

  override protected def calculateObjective(f: DiffFunction[V], point: V, history: History): (Double, V) =
    tried.fold(f.calculate(point))(_._2)

  /** The old point and gradient become the differences, and the oldest step makes room for the next trial. */
  override protected def updateHistory(
      point: V,
      gradient: V,
      value: Double,
      f: DiffFunction[V],
      old: State
  ): History = {
    val (step, change) = (old.x.data, old.grad.data)
    sweep(step, own = -1, factor = 1, term = point.data): Unit
    val curvature = sweep(change, own = -1, factor = 1, term = gradient.data, probe = step)
    val (kept, dropped) = (Correction(step, change, curvature) +: old.history).splitAt(corrections)
    trial = dropped.headOption.fold(new Array[Double](step.length))(_.step)
    kept
  }

  private def dot(a: Array[Double], b: Array[Double]): Double = LongLbfgs.dot(a, b, cores)

  private def length(vector: V): Double = math.sqrt(dot(vector.data, vector.data))

  private def sweep(
      total: Array[Double],
      from: Array[Double] = Absent,
      own: Double = 1,
      factor: Double = 0,
      term: Array[Double] = Absent,
      probe: Array[Double] = Absent
  ): Double = onDriver(Native.sweep(total, from, own, factor, term, probe, cores))
}

private[ml] object LongLbfgs {

  /** Below this length Breeze's own is as fast. */
  val Least: Int = 1 << 16

  private val Absent = Array.emptyDoubleArray

  private def dot(a: Array[Double], b: Array[Double], cores: Int): Double = onDriver(Native.dot(a, b, cores))

  /** For the norms of the stopping rule. */
  private def space(cores: Int): MutableInnerProductModule[DenseVector[Double], Double] = {
    implicit val inner: OpMulInner.Impl2[DenseVector[Double], DenseVector[Double], Double] = (a, b) =>
      dot(a.data, b.data, cores)
    MutableInnerProductModule.make[DenseVector[Double], Double]
  }

  /** A step s, the gradient's change y over it, and s·y. */
  final case class Correction(step: Array[Double], change: Array[Double], curvature: Double)
}
