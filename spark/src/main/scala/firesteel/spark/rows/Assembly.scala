package firesteel.spark.rows

import org.apache.spark.sql.catalyst.InternalRow
import org.apache.spark.sql.catalyst.expressions.{UnsafeProjection, UnsafeRow}
import org.apache.spark.sql.types.{ArrayType, DoubleType, FloatType, StructType}
import org.apache.spark.sql.vectorized.ColumnarBatch
import org.apache.spark.unsafe.Platform

import firesteel.engine.Native
import firesteel.spark.base.Obstacle.BadInput

/** Copies plain columns into the engine's batch, from which it assembles the features. */
private[rows] object Assembly {
  private final class Batch(ingest: Long, recipe: Recipe, byColumns: Boolean) {
    private val fields = Native.beginAssembly(ingest, recipe.segments, recipe.scalingValues, byColumns)
    private var rows = 0
    var hasSparse: Boolean = false

    def room: Int = fields(1).toInt - rows

    /** In the next row. */
    def address(column: Int): Long = fields(0) + 8 * (rows * fields(2) + column * fields(3))

    def advance(added: Int): Unit = {
      rows += added
      if (room == 0) flush()
    }

    def flush(): Unit = {
      Native.assemble(
        ingest,
        rows,
        recipe.form == Recipe.Compressed || (recipe.form == Recipe.AsGiven && hasSparse)
      )
      rows = 0
      hasSparse = false
    }
  }

  /** @param columns the inputs, and then the targets */
  final class OfBatches(recipe: Recipe, columns: Seq[Batches.Column]) extends Copier[ColumnarBatch](true) {
    override def isEmpty(batch: ColumnarBatch): Boolean = batch.numRows == 0

    override def copy(batches: Iterator[ColumnarBatch], open: Copier.Open): Unit = {
      val own = new Batch(open(recipe.cols, columns.size - recipe.inputs.size), recipe, byColumns = true)
      for (batch <- batches) {
        var first = 0
        while (first < batch.numRows) {
          val rows = own.room.min(batch.numRows - first)
          for ((column, at) <- columns.iterator.zipWithIndex) column.copy(batch, first, rows, own.address(at))
          own.advance(rows)
          first += rows
        }
      }
      own.flush()
    }
  }

  /** @param schema the inputs, and then the targets */
  final class OfRows(recipe: Recipe, schema: StructType) extends Copier[InternalRow](true) {
    private val kinds = schema.map(_.dataType).toArray
    private val widths =
      recipe.inputs.map(own => if (own.categories.isEmpty) own.width else 1).padTo(kinds.length, 1).toArray
    private val hasOnlyDoubles = kinds.forall(_ == DoubleType)

    override def copy(rows: Iterator[InternalRow], open: Copier.Open): Unit = {
      val batch = new Batch(open(recipe.cols, kinds.length - recipe.inputs.size), recipe, byColumns = false)
      val vector = new VectorCursor
      lazy val toUnsafe = UnsafeProjection.create(schema)
      val nullBytes = UnsafeRow.calculateBitSetWidthInBytes(kinds.length)
      while (rows.hasNext) {
        val row = rows.next() match {
          case unsafe: UnsafeRow => unsafe
          case other => toUnsafe(other)
        }
        if (hasOnlyDoubles && !row.anyNull)
          Platform.copyMemory(
            row.getBaseObject,
            row.getBaseOffset + nullBytes,
            null,
            batch.address(0),
            8L * kinds.length
          )
        else copyFields(row, vector, batch)
        batch.advance(1)
      }
      batch.flush()
    }

    private def copyFields(row: UnsafeRow, vector: VectorCursor, batch: Batch): Unit = {
      var to = batch.address(0)
      var field = 0
      while (field < kinds.length) {
        if (kinds(field) == DoubleType)
          Platform.putDouble(null, to, if (row.isNullAt(field)) Double.NaN else row.getDouble(field))
        else {
          kinds(field) match {
            case array: ArrayType => vector.moveToArray(row, field, array.elementType == FloatType)
            case _ => vector.moveToVector(row, field)
          }
          if (vector.size != widths(field))
            throw BadInput(s"a vector has ${vector.size} elements, and not ${widths(field)}")
          batch.hasSparse ||= vector.isSparse
          vector.spread(null, to)
        }
        to += 8L * widths(field)
        field += 1
      }
    }
  }
}
