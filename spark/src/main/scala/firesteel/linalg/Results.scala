package firesteel.linalg

import org.apache.spark.mllib.linalg.Matrix

/** A row of rising eigenvalues, and their vectors as columns. */
final case class Eigen(values: LazyMatrix, vectors: LazyMatrix)

final case class Qr(q: LazyMatrix, r: LazyMatrix)

/** A ≈ (u * s) %*% v.t, where `s` is a row. */
final case class Svd(u: LazyMatrix, s: LazyMatrix, v: LazyMatrix)

/** A ≈ u %*% v.t, with the root mean square error after each turn. */
final case class Als(u: LazyMatrix, v: LazyMatrix, errors: Array[Double])

/** A lambda in Scala or Java. */
trait BlockFunction extends Serializable {
  def apply(firstRow: Long, block: Matrix): Matrix
}
