package firesteel.spark.ml.scoring

import java.lang.Double.doubleToRawLongBits

import scala.collection.mutable

import org.apache.spark.ml.classification._
import org.apache.spark.ml.clustering.KMeansModel
import org.apache.spark.ml.firesteel.TreeInternals
import org.apache.spark.ml.regression.{GBTRegressionModel, RandomForestRegressionModel}
import org.apache.spark.ml.tree.{CategoricalSplit, ContinuousSplit, InternalNode, Node}
import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.UnsafeArrayData

import firesteel.engine.NativeModels

/** The costly function of a model's `transform`, in plain arrays.
  *
  * @param width the results that the engine gives for each row
  */
private[scoring] sealed abstract class Scorer(val cols: Int, val width: Int) extends Serializable {

  /** Returns the handle of `NativeModels`. */
  def open(site: Long): Long

  /** The column's value from a row's results, or null to leave the row to Spark. */
  def value(results: Array[Double], at: Int): Any

  /** Whether a sparse row with so many entries gains from being made dense. */
  def takesSparse(entries: Int): Boolean = 50L * (entries + 8) >= cols

  /** Whether a batch takes a core less time than its trip to a GPU. */
  def isLight: Boolean

  /** Spark scores fewer rows than these before the engine is ready. */
  def leastRows: Long = 0

  protected def vector(results: Array[Double], at: Int): InternalRow =
    InternalRow(
      1.toByte,
      null,
      null,
      UnsafeArrayData.fromPrimitiveArray(java.util.Arrays.copyOfRange(results, at, at + width))
    )
}

private[scoring] object Scorer {

  /** Estimates of the sizes below which a batch costs more than it saves. */
  private val (leastTrees, leastCentreValues) = (8, 8192)

  /** Likewise for a GPU. */
  private val (leastGpuWeights, leastGpuCentreValues, leastGpuNodes) = (4096, 32768, 4096)

  /** The multiplications that Spark does while a task hands its centres to the engine. */
  private val FirstTerms = 2000000L

  /** Wider rows are nearly always sparse, and trees read few of their values. */
  private val MostTreeCols = 2048

  /** If the model gains: the column that the engine computes, and how. */
  def of(model: AnyRef): Option[(String, () => Scorer)] = {
    def ofTrees(column: String, roots: Array[Node], cols: Int, width: Int, divisor: Option[Int])(
        ofLeaf: (Int, Node) => Array[Double]
    ) =
      Option.when(roots.length >= leastTrees && cols > 0 && cols <= MostTreeCols) {
        column -> (() => forest(roots, cols, width, divisor)(ofLeaf))
      }
    val found = model match {
      case own: MultilayerPerceptronClassificationModel =>
        Some(own.getRawPredictionCol -> (() => new Network(own.getLayers, own.weights.toArray)))
      case own: KMeansModel =>
        val (centres, cols) = (own.clusterCenters, own.numFeatures)
        Option.when(centres.length > 1 && centres.length.toLong * cols >= leastCentreValues) {
          own.getPredictionCol -> (() =>
            new Centres(cols, own.getDistanceMeasure == "cosine", centres.map(_.toArray))
          )
        }
      case own: RandomForestClassificationModel =>
        ofTrees(own.getRawPredictionCol, own.trees.map(_.rootNode), own.numFeatures, own.numClasses, None) {
          (_, leaf) => shares(leaf)
        }
      case own: RandomForestRegressionModel =>
        ofTrees(own.getPredictionCol, own.trees.map(_.rootNode), own.numFeatures, 1, Some(own.trees.length)) {
          (_, leaf) => Array(leaf.prediction)
        }
      case own: GBTClassificationModel =>
        ofTrees(own.getRawPredictionCol, own.trees.map(_.rootNode), own.numFeatures, 2, None) {
          (tree, leaf) => Array(-1, 1).map(_ * leaf.prediction * own.treeWeights(tree))
        }
      case own: GBTRegressionModel =>
        ofTrees(own.getPredictionCol, own.trees.map(_.rootNode), own.numFeatures, 1, Some(1)) {
          (tree, leaf) => Array(leaf.prediction * own.treeWeights(tree))
        }
      case _ => None
    }
    found.filter(_._1.nonEmpty)
  }

  private def shares(leaf: Node): Array[Double] = {
    val weights = TreeInternals.leafSums(leaf)
    val total = weights.sum
    weights.map(own => if (total == 0) 0.0 else own / total)
  }

  private final class Network(layers: Array[Int], weights: Array[Double])
      extends Scorer(layers.head, layers.last) {
    override def open(site: Long): Long = NativeModels.network(site, layers, weights)

    override def value(results: Array[Double], at: Int): Any = vector(results, at)

    /** Spark makes it dense too. */
    override def takesSparse(entries: Int): Boolean = true

    override def isLight: Boolean = weights.length < leastGpuWeights
  }

  /** @param centres the model's own arrays, so that a task carries them once */
  private final class Centres(cols: Int, byCosine: Boolean, centres: Array[Array[Double]])
      extends Scorer(cols, 1) {
    private def size = centres.length.toLong * cols

    override def open(site: Long): Long =
      NativeModels.centres(site, cols, byCosine, Array.concat(centres.toIndexedSeq: _*))

    override def value(results: Array[Double], at: Int): Any =
      if (results(at) >= 0 && results(at) < centres.length) results(at).toInt else null

    override def isLight: Boolean = size < leastGpuCentreValues

    override def leastRows: Long = FirstTerms / size
  }

  /** @param divisor set if the column is one number, the sum over it */
  private final class Forest(
      cols: Int,
      width: Int,
      trees: Int,
      forks: Array[Int],
      values: Array[Double],
      divisor: Option[Int]
  ) extends Scorer(cols, width) {
    override def open(site: Long): Long = NativeModels.forest(site, cols, width, trees, forks, values)

    override def value(results: Array[Double], at: Int): Any =
      divisor.fold[Any](vector(results, at))(results(at) / _)

    /** A node has four of them. */
    override def isLight: Boolean = forks.length / 4 < leastGpuNodes
  }

  /** Lays the nodes out level by level, as crates/models/src/scoring/forest.rs reads them. */
  private def forest(roots: Array[Node], cols: Int, width: Int, divisor: Option[Int])(
      ofLeaf: (Int, Node) => Array[Double]
  ): Scorer = {
    val (forks, values) = (new mutable.ArrayBuilder.ofInt, new mutable.ArrayBuilder.ofDouble)
    val queue = mutable.Queue(roots.toSeq.zipWithIndex: _*)
    var (visited, stored) = (0, 0)
    def store(numbers: Array[Double]): Unit = {
      values ++= numbers
      stored += numbers.length
    }
    while (queue.nonEmpty) {
      val (node, tree) = queue.dequeue()
      visited += 1
      val (next, start) = (visited + queue.size, stored)
      def add(threshold: Double, feature: Int, next: Int, children: Node*): Unit = {
        val bits = doubleToRawLongBits(threshold)
        forks ++= Array(bits.toInt, (bits >> 32).toInt, feature, next)
        queue ++= children.map(_ -> tree)
      }
      node match {
        case inner: InternalNode =>
          inner.split match {
            case split: ContinuousSplit =>
              add(split.threshold, split.featureIndex, next, inner.leftChild, inner.rightChild)
            case split: CategoricalSplit =>
              // Spark tests for the smaller set, so a value that is no category goes the other way.
              val testsLeft = TreeInternals.testsLeft(split)
              val (set, sides) = (
                if (testsLeft) split.leftCategories else split.rightCategories,
                Seq(inner.leftChild, inner.rightChild)
              )
              val marks = new Array[Double](split.numCategories)
              set.foreach(category => marks(category.toInt) = 1)
              store(marks.length.toDouble +: marks)
              add(
                start.toDouble,
                -2 - split.featureIndex,
                next,
                (if (testsLeft) sides else sides.reverse): _*
              )
          }
        case leaf =>
          store(ofLeaf(tree, leaf))
          add(0, -1, start)
      }
    }
    new Forest(cols, width, roots.length, forks.result(), values.result(), divisor)
  }
}
