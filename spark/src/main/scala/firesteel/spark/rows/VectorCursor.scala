package firesteel.spark.rows

import org.apache.spark.mllib.linalg.{DenseVector, SparseVector, Vector}
import org.apache.spark.sql.catalyst.expressions.{UnsafeArrayData, UnsafeRow}
import org.apache.spark.unsafe.Platform
import org.apache.spark.unsafe.bitset.BitSetMethods

import firesteel.spark.base.Obstacle.BadInput

/** Finds the arrays of one vector after another, without allocating. It starts at a dense one of no elements.
  *
  * In a row, a nested value's field holds its offset in the upper 32 bits and its length in the lower.
  */
private[spark] final class VectorCursor {
  private val struct = new UnsafeRow(4)
  private val array = new UnsafeArrayData
  private var widened = Array.emptyDoubleArray

  var isSparse: Boolean = false
  var size: Int = 0
  var entries: Int = 0

  /** A base and an offset each, as `Platform` addresses memory. */
  var valueBase, indexBase: AnyRef = null
  var values, indices: Long = 0

  /** The field is a struct: the kind (0 sparse, 1 dense), then size, indices and values. */
  def moveToVector(row: UnsafeRow, ordinal: Int): Unit = {
    if (row.isNullAt(ordinal)) isNull()
    val field = row.getLong(ordinal)
    struct.pointTo(row.getBaseObject, row.getBaseOffset + (field >> 32), field.toInt)
    val first = firstElement(struct, 3)
    dense(row.getBaseObject, first, array.numElements)
    if (struct.getByte(0) == 0) {
      val firstIndex = firstElement(struct, 2)
      sparse(struct.getInt(1), row.getBaseObject, firstIndex, array.numElements)
    } else if (struct.getByte(0) != 1) malformed()
  }

  /** The field is an array of floats or of doubles. */
  def moveToArray(row: UnsafeRow, ordinal: Int, hasFloats: Boolean): Unit = {
    if (row.isNullAt(ordinal)) isNull()
    val first = firstElement(row, ordinal)
    val length = array.numElements
    if (BitSetMethods.anySet(array.getBaseObject, array.getBaseOffset + 8, (length + 63L) / 64))
      throw BadInput("an array has a null")
    if (hasFloats) {
      if (widened.length < length) widened = new Array(length)
      var at = 0
      while (at < length) {
        widened(at) = array.getFloat(at).toDouble
        at += 1
      }
      dense(widened, Platform.DOUBLE_ARRAY_OFFSET.toLong, length)
    } else dense(row.getBaseObject, first, length)
  }

  def moveTo(vector: Vector): Unit = vector match {
    case full: DenseVector => dense(full.values, Platform.DOUBLE_ARRAY_OFFSET.toLong, full.values.length)
    case part: SparseVector =>
      dense(part.values, Platform.DOUBLE_ARRAY_OFFSET.toLong, part.values.length)
      sparse(part.size, part.indices, Platform.INT_ARRAY_OFFSET.toLong, part.indices.length)
    case _ => isNull()
  }

  /** Writes all of its elements to an array, or with a null `base` to native memory. */
  def spread(base: AnyRef, to: Long): Unit =
    if (!isSparse) Platform.copyMemory(valueBase, values, base, to, 8L * size)
    else {
      Platform.setMemory(base, to, 8L * size, 0)
      var entry = 0
      while (entry < entries) {
        val index = Platform.getInt(indexBase, indices + 4L * entry)
        if (index < 0 || index >= size) malformed()
        Platform.putDouble(base, to + 8L * index, Platform.getDouble(valueBase, values + 8L * entry))
        entry += 1
      }
    }

  private def dense(base: AnyRef, offset: Long, length: Int): Unit = {
    isSparse = false
    valueBase = base
    values = offset
    entries = length
    size = length
  }

  /** Gives the values their indices. */
  private def sparse(cols: Int, base: AnyRef, offset: Long, length: Int): Unit = {
    if (cols < 0 || length != entries) malformed()
    isSparse = true
    indexBase = base
    indices = offset
    size = cols
  }

  private def firstElement(row: UnsafeRow, ordinal: Int): Long = {
    if (row.isNullAt(ordinal)) malformed()
    val field = row.getLong(ordinal)
    array.pointTo(row.getBaseObject, row.getBaseOffset + (field >> 32), field.toInt)
    array.getBaseOffset + UnsafeArrayData.calculateHeaderPortionInBytes(array.numElements)
  }

  private def isNull(): Nothing = throw BadInput("a vector is null")

  private def malformed(): Nothing = throw BadInput("a vector is malformed")
}
