package firesteel.spark.algebra

import java.util.{Collections, WeakHashMap}

import org.apache.spark.mllib.linalg.{DenseMatrix, Vector}
import org.apache.spark.mllib.linalg.distributed.BlockMatrix
import org.apache.spark.rdd.RDD

/** Where Spark's matrices came from, for as long as they live, so that a chain of products stays in the engine. */
final class Origins {
  private def weak[K, V] = Collections.synchronizedMap(new WeakHashMap[K, V])

  private[algebra] val products = weak[BlockMatrix, BlockProduct.Operand]
  private[algebra] val transposes = weak[BlockMatrix, BlockMatrix]

  /** The rows that a product's come from, and the factors so far. */
  private[algebra] val rowProducts = weak[RDD[Vector], (RDD[Vector], Seq[DenseMatrix])]
}
