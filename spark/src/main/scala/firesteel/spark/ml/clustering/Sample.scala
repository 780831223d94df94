package firesteel.spark.ml.clustering

import org.apache.spark.firesteel.Draws

import firesteel.engine.Native
import firesteel.spark.rows.{ResidentRows, Site, Work}

/** A row that was brought to the driver, dense. */
private[clustering] final case class Sample(values: Array[Double], weight: Double)

private[clustering] object Sample {

  /** As `RDD.takeSample`. */
  def take(rows: ResidentRows, withReplacement: Boolean, count: Int, seed: Long): Array[Sample] =
    fetch(rows, Draws.sample(rows.partitions, withReplacement, count, seed))

  /** In the order of `places`. */
  def fetch(rows: ResidentRows, places: Array[Draws.Place]): Array[Sample] =
    if (places.isEmpty) Array.empty
    else {
      val length =
        Work.length(places.length * (rows.cols + 2L), s"${places.length} rows of ${rows.cols} columns")
      val records = rows.reduce(Fetch(places.map(_._1), places.map(_._2), 8L * length)).grouped(rows.cols + 2)
      records.toArray.sortBy(_(0)).map(record => Sample(record.drop(2), record(1)))
    }

  /** Each record is a place's index, the weight and the values. */
  private final case class Fetch(partitions: Array[Int], rows: Array[Long], bytes: Long) extends Work {
    override def run(table: Long, site: Site): Array[Double] = {
      val (wanted, records) = (partitions.indices.groupBy(partitions(_)), Array.newBuilder[Double])
      for ((partition, slot) <- site.partitions.zip(site.slots); own <- wanted.get(partition)) {
        val fetched = Native.fetch(table, slot, own.map(rows).toArray)
        for ((index, row) <- own.iterator.zip(fetched.grouped(fetched.length / own.size)))
          records.addOne(index.toDouble).addAll(row)
      }
      records.result()
    }

    override def merge: Work.Merge = Work.join
  }
}
