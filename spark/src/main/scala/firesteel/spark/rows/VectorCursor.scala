package firesteel.spark.rows

import org.apache.spark.sql.catalyst.expressions.{UnsafeArrayData, UnsafeRow}

import firesteel.spark.Obstacle.BadInput

/** Finds the arrays of an ML vector inside a row's bytes, without allocating.
  *
  * A vector is a struct: its kind (0 sparse, 1 dense), then size, indices and values. A nested value's
  * field holds its offset in the upper 32 bits and its length in the lower.
  */
private[rows] final class VectorCursor {
  private val struct = new UnsafeRow(4)
  private val array = new UnsafeArrayData

  var isSparse: Boolean = false
  var size: Int = 0
  var entries: Int = 0

  /** With `base`, as `Platform` addresses memory. */
  var values: Long = 0
  var indices: Long = 0

  def base: AnyRef = struct.getBaseObject

  def moveTo(row: UnsafeRow, ordinal: Int): Unit = {
    if (row.isNullAt(ordinal)) throw BadInput("a vector is null")
    val field = row.getLong(ordinal)
    struct.pointTo(row.getBaseObject, row.getBaseOffset + (field >> 32), field.toInt)
    isSparse = struct.getByte(0) == 0
    values = firstElement(3)
    entries = array.numElements
    if (isSparse) {
      size = struct.getInt(1)
      indices = firstElement(2)
      if (size < 0 || array.numElements != entries) malformed()
    } else {
      size = entries
      if (struct.getByte(0) != 1) malformed()
    }
  }

  private def firstElement(ordinal: Int): Long = {
    if (struct.isNullAt(ordinal)) malformed()
    val field = struct.getLong(ordinal)
    array.pointTo(base, struct.getBaseOffset + (field >> 32), field.toInt)
    array.getBaseOffset + UnsafeArrayData.calculateHeaderPortionInBytes(array.numElements)
  }

  private def malformed(): Nothing = throw BadInput("a vector is malformed")
}
