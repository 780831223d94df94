package firesteel.spark.algebra

import java.lang.ref.{Cleaner, Reference}

import firesteel.engine.{EngineException, NativeAlgebra, NativeLibrary}

/** A matrix of this JVM's engine. It is released when it is closed, or else when it is garbage. */
private[firesteel] final class Handle(val id: Long) extends AutoCloseable {
  private val cleanable = Handle.cleaner.register(this, Handle.releaser(id))
  val Array(rows, cols) = NativeAlgebra.shape(id): @unchecked

  /** It is no garbage while `body` runs. */
  def use[T](body: Long => T): T =
    try body(id)
    finally Reference.reachabilityFence(this)

  /** For a handle that only a weak map holds, which would keep it until the map is next used. */
  def closeWith(owner: AnyRef): Unit = Handle.cleaner.register(owner, Handle.releaser(id)): Unit

  def share(): Handle = new Handle(use(NativeAlgebra.share))

  def entries: Double = use(NativeAlgebra.entries)

  def isSparse: Boolean = 3 * entries < rows.toDouble * cols

  def whole: Region = Region(0, 0, rows, cols)

  override def close(): Unit = cleanable.clean()
}

private[firesteel] object Handle {
  private val cleaner = Cleaner.create()

  private def releaser(id: Long): Runnable = () => NativeAlgebra.release(id)

  def useAll[T](handles: Seq[Handle])(body: Array[Long] => T): T =
    try body(handles.map(_.id).toArray)
    finally Reference.reachabilityFence(handles)

  /** An expression, which computes nothing yet. */
  def of(name: String, operands: Handle*)(integers: Long*): Handle =
    withNumbers(name, operands, Nil, integers)

  def withNumbers(name: String, operands: Seq[Handle], numbers: Seq[Double], integers: Seq[Long]): Handle = {
    NativeLibrary.load()
    try new Handle(useAll(operands)(NativeAlgebra.apply(name, _, numbers.toArray, integers.toArray)))
    catch { case cause: EngineException => throw new IllegalArgumentException(cause.getMessage) }
  }

  def number(value: Double): Handle = withNumbers("constant", Nil, Seq(value), Seq(1, 1))
}

private[firesteel] final case class Region(top: Long, left: Long, rows: Long, cols: Long) {
  def fields: Array[Long] = Array(top, left, rows, cols)
}

private[firesteel] object Region {

  /** Each after the number of its partition. */
  def numbered(partitions: Seq[Seq[Region]]): Array[Long] =
    partitions.iterator.zipWithIndex.flatMap { case (regions, at) =>
      regions.flatMap(at.toLong +: _.fields)
    }.toArray
}
