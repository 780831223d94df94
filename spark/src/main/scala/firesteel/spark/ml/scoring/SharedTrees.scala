package firesteel.spark.ml.scoring

import java.util.{IdentityHashMap, WeakHashMap}

import org.apache.spark.SparkContext
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.ml.classification.{GBTClassificationModel, RandomForestClassificationModel}
import org.apache.spark.sql.catalyst.expressions.ScalaUDF

import firesteel.spark.base.Serial

/** The functions of a classifier's `transform` hold the whole model, so each task would deserialise every tree.
  * Trees never change, so they travel once, by broadcast. The model's parameters still go with each job.
  */
private[scoring] final class SharedTrees private (sc: SparkContext, private val trees: Array[AnyRef]) {
  private lazy val sent: Broadcast[Array[Byte]] = {
    val bytes = Serial.write(trees)
    SharedTrees.treesIn(bytes, trees): Unit
    sc.broadcast(bytes)
  }

  def lighten(udf: ScalaUDF): ScalaUDF = udf.function match {
    case function: (Any => Any) @unchecked => udf.copy(function = SharedTrees.TreeFunction(function, this))
    case _ => udf
  }
}

private[scoring] object SharedTrees {

  /** Fewer take less time than a broadcast. */
  private val LeastNodes = 2000

  /** Spark itself broadcasts the regressors. */
  def of(sc: SparkContext, model: AnyRef): Option[SharedTrees] = (model match {
    case own: RandomForestClassificationModel if own.totalNumNodes >= LeastNodes =>
      Some(own.trees.toArray[AnyRef])
    case own: GBTClassificationModel if own.totalNumNodes >= LeastNodes => Some(own.trees.toArray[AnyRef])
    case _ => None
  }).map(new SharedTrees(sc, _))

  /** By the identity of a broadcast's bytes. */
  private val unpacked = new WeakHashMap[Array[Byte], Array[AnyRef]]

  private def treesIn(bytes: Array[Byte], trees: => Array[AnyRef]): Array[AnyRef] =
    unpacked.synchronized(unpacked.computeIfAbsent(bytes, _ => trees))

  private final case class Place(index: Int)

  private final case class TreeFunction(function: Any => Any, shared: SharedTrees) extends (Any => Any) {
    override def apply(value: Any): Any = function(value)

    protected def writeReplace(): AnyRef = {
      val places = new IdentityHashMap[AnyRef, AnyRef]
      for ((tree, index) <- shared.trees.zipWithIndex) places.put(tree, Place(index))
      new InTask(Serial.write(function, own => places.getOrDefault(own, own)), shared.sent)
    }
  }

  /** Most tasks never call the function that the engine stands in for. */
  private final class InTask(bytes: Array[Byte], sent: Broadcast[Array[Byte]])
      extends (Any => Any)
      with Serializable {
    @transient private lazy val function = {
      val trees = treesIn(sent.value, Serial.read[Array[AnyRef]](sent.value))
      val resolve: AnyRef => AnyRef = {
        case Place(index) => trees(index)
        case other => other
      }
      Serial.read[Any => Any](bytes, resolve)
    }

    override def apply(value: Any): Any = function(value)
  }
}
