package firesteel.spark.ml.clustering

import org.apache.spark.firesteel.Draws
import org.apache.spark.mllib.linalg.{SparseVector, Vectors}

import firesteel.engine.Native
import firesteel.spark.rows.{ResidentRows, Site, Work}

/** A row that was brought to the driver. */
private[clustering] final case class Sample(values: SparseVector, weight: Double)

private[clustering] object Sample {

  /** As `RDD.takeSample`. */
  def take(rows: ResidentRows, withReplacement: Boolean, count: Int, seed: Long): Array[Sample] =
    fetch(rows, Draws.sample(rows.partitions, withReplacement, count, seed))

  /** In the order of `places`. */
  def fetch(rows: ResidentRows, places: Array[Draws.Place]): Array[Sample] = {
    val (samples, each) = (new Array[Sample](places.length), 2 * rows.entries / rows.labels.rows + 4)
    if (places.nonEmpty) {
      val length = Work.length(places.length * each, s"${places.length} rows of ${rows.cols} columns")
      val records = rows.reduce(Fetch(places.map(_._1), places.map(_._2), rows.cols, 8L * length)).iterator
      while (records.hasNext) {
        val (index, weight, entries) = (records.next().toInt, records.next(), records.next().toInt)
        val indices = Array.fill(entries)(records.next().toInt)
        samples(index) =
          Sample(new SparseVector(rows.cols, indices, Array.fill(entries)(records.next())), weight)
      }
    }
    samples
  }

  /** Each record is a place's index, the weight, and the number, columns and values of the entries. */
  private final case class Fetch(partitions: Array[Int], rows: Array[Long], cols: Int, bytes: Long)
      extends Work {
    override def run(table: Long, site: Site): Array[Double] = {
      val (slotOf, records) = (site.partitions.zip(site.slots).toMap, Array.newBuilder[Double])
      for {
        (partition, indices) <- rows.indices.groupBy(partitions)
        slot <- slotOf.get(partition)
        // The rows come dense, so wide ones go a few at a time.
        batch <- indices.grouped((1 << 20) / cols + 1)
      } {
        val fetched = Native.fetch(table, slot, batch.map(rows).toArray)
        for ((index, start) <- batch.zip(fetched.indices.by(cols + 1))) {
          val row = Vectors.dense(fetched.slice(start + 1, start + 1 + cols)).toSparse
          records ++= Array(index.toDouble, fetched(start), row.indices.length.toDouble)
          records ++= row.indices.map(_.toDouble) ++= row.values
        }
      }
      records.result()
    }

    override def merge: Work.Merge = Work.join
  }
}
