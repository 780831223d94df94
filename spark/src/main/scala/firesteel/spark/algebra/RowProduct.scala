package firesteel.spark.algebra

import scala.util.Using

import org.apache.spark.mllib.linalg.{DenseMatrix, Matrix, Vector}
import org.apache.spark.mllib.linalg.distributed.RowMatrix
import org.apache.spark.rdd.RDD
import org.apache.spark.storage.StorageLevel

import firesteel.engine.{Jobs, NativeAlgebra}
import firesteel.spark.base.Obstacle.{BadInput, Declined, NoGain}
import firesteel.spark.calls.{Adapter, Call}
import firesteel.spark.cluster.Wire
import firesteel.spark.seam.Invocation
import firesteel.spark.sites.{Handle, Site}

/** `RowMatrix.multiply`. It is lazy as in Spark: each task streams its rows through the engine. */
object RowProduct extends Adapter {

  /** With fewer columns in the factor, or fewer terms in all, to copy the rows takes longer than Spark's product. */
  private val (leastCols, leastTerms) = (16, 1e7)

  /** A task's first terms take the JVM about as long as the engine takes to get ready. */
  private val FirstTerms = 500000

  override def run(invocation: Invocation, call: Call): AnyRef = {
    val (source, origins) = (invocation.self[RowMatrix], call.application.part(new Origins).rowProducts)
    val factor = invocation.argument[Matrix](0) match {
      case own: DenseMatrix if own.numRows == source.numCols() => own
      case _ => throw BadInput("the factor is sparse, or does not match the rows")
    }
    if (!factor.values.forall(_.isFinite))
      throw Declined("Spark's product of sparse rows treats NaN and infinity in a way of its own")
    val statedRows = Imports.stated(classOf[RowMatrix], source).head
    val isSmall =
      factor.numCols < leastCols || statedRows > 0 && statedRows.toDouble * factor.values.length < leastTerms
    if (call.mayChoose && isSmall) throw NoGain("so small a product is faster in Spark")
    val earlier = Option(origins.get(source.rows)).filter(_ =>
      source.rows.getStorageLevel == StorageLevel.NONE && !source.rows.isCheckpointed
    )
    val (rows, before) = earlier.getOrElse((source.rows, Nil))
    // The user may go on to change the factor's array.
    // In Spark 3.5, `copy` forgets that a matrix is transposed.
    val factors = before :+ new DenseMatrix(factor.numRows, factor.numCols, factor.toArray)
    val product = Evaluation.using(call) { evaluation =>
      if (!evaluation.sc.isLocal) evaluation.probe()
      // BLAS refuses an empty factor, and the engine takes a chain in another order.
      val startsInJvm = call.mayChoose && factor.values.nonEmpty && before.isEmpty
      multiply(rows, factors, if (startsInJvm) FirstTerms / factor.values.length else 0, evaluation.spec)
    }
    origins.put(product, (rows, factors))
    new RowMatrix(product, statedRows, factor.numCols)
  }

  /** @param firstRows of each task stay in the JVM, so that a short task never waits for the engine */
  private def multiply(
      rows: RDD[Vector],
      factors: Seq[DenseMatrix],
      firstRows: Int,
      spec: Site.Spec
  ): RDD[Vector] = {
    val sent = rows.sparkContext.broadcast(Wire.pack(factors.toVector))
    rows.mapPartitions { own =>
      val (all, rest) = (Wire.unpack[Seq[DenseMatrix]](sent.value), own.buffered)
      val turned = all.head.transpose
      // The engine names what is wrong with a row.
      def hasSoundRow = rest.hasNext && rest.head != null && rest.head.size == all.head.numRows
      val first = Iterator.range(0, firstRows).takeWhile(_ => hasSoundRow)
      first.map(_ => turned.multiply(rest.next())) ++ {
        if (rest.hasNext) onEngine(rest, all, spec) else Iterator.empty
      }
    }
  }

  private def onEngine(
      rows: Iterator[Vector],
      factors: Seq[DenseMatrix],
      spec: Site.Spec
  ): Iterator[Vector] = {
    val (site, chain) = Tasks.open(spec) { site =>
      factors.map(site.block(0, 0, _)).reduce((a, b) => Using.resources(a, b)(Handle.of("product", _, _)()))
    }
    new RowBatches(site, RowBatches.numbered(rows)).flatMap { case (region, batch) =>
      val product = Using.Manager { use =>
        val band = use(Handle.of("slice", use(batch))(region.top, region.top + region.rows, 0, region.cols))
        new Handle(
          use(Handle.of("product", band, chain)())
            .use(NativeAlgebra.evaluate(site.id, InTask, true, "value", _, Array(), Array()))
            .head
        )
      }.get
      RowBatches.read(site, product, product.whole, isSparse = false, product.cols.toDouble) ++ {
        product.close()
        Iterator.empty
      }
    }
  }

  private object InTask extends Jobs {
    override def executors(): Array[String] = Array.empty
    override def limits(): Array[Double] = Array(0, 0, 0)
    override def beforeStep(): Unit = ()
    override def keep(tasks: String, broadcasts: Array[Array[Byte]]): Array[String] =
      throw new IllegalStateException("a task runs no jobs")
    override def collect(tasks: String, broadcasts: Array[Array[Byte]]): Array[Array[Byte]] =
      throw new IllegalStateException("a task runs no jobs")
  }
}
