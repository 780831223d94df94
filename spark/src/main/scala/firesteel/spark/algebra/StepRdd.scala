package firesteel.spark.algebra

import scala.collection.mutable
import scala.jdk.CollectionConverters._
import scala.util.Using

import com.fasterxml.jackson.databind.{JsonNode, ObjectMapper}

import org.apache.spark.{
  Dependency,
  HashPartitioner,
  NarrowDependency,
  OneToOneDependency,
  Partition,
  SparkContext,
  TaskContext
}
import org.apache.spark.broadcast.Broadcast
import org.apache.spark.rdd.RDD

import firesteel.engine.NativeAlgebra
import firesteel.spark.base.{Owned, Serial}
import firesteel.spark.sites.{Handle, Region, Site}

/** One step of the algebra, with a partition for each of its tasks. Its last dependency may be a shuffle. */
private[algebra] final class StepRdd private (
    sc: SparkContext,
    parents: Seq[Dependency[_]],
    @transient private var tasks: Array[Partition],
    orders: Broadcast[Array[Array[Byte]]],
    broadcasts: Seq[Broadcast[Array[Byte]]],
    spec: Site.Spec
) extends RDD[Piece](sc, parents) {
  import StepRdd._

  override protected def getPartitions: Array[Partition] = tasks

  override protected def getPreferredLocations(split: Partition): Seq[String] =
    Seq(split.asInstanceOf[Task].executor).filter(_.nonEmpty)

  override protected def clearDependencies(): Unit = {
    super.clearDependencies()
    tasks = null
  }

  override def compute(split: Partition, context: TaskContext): Iterator[Piece] = {
    val (task, text) = (split.asInstanceOf[Task], Serial.read[String](orders.value(split.index)))
    def parent[T](at: Int, partition: Partition) =
      dependencies(at).rdd.asInstanceOf[RDD[T]].iterator(partition, context)
    val piece = Piece.make(spec) { site =>
      Using.Manager { use =>
        val arrived = task.shuffled.iterator
          .flatMap(parent[(Int, (Int, Array[Byte]))](dependencies.size - 1, _))
          .map { case (_, (slot, parcel)) => slot -> use(site.unpack(parcel)) }
          .toSeq
          .groupMap(_._1)(_._2)
        val slots = task.slots.zipWithIndex.map {
          case (Read(at, partition), _) => use(parent[Piece](at, partition).next().in(site))
          case (Shuffled, slot) => use(site.union(arrived.getOrElse(slot, Nil)))
          case (Sent(index), _) => use(site.unpack(broadcasts(index).value))
        }
        (new Handle(Owned.useAll(slots)(NativeAlgebra.obey(site.id, text, _))), Piece.Contents(Nil))
      }.get
    }
    Iterator(piece)
  }
}

private[algebra] object StepRdd {
  private sealed trait Slot extends Serializable
  private final case class Read(dependency: Int, partition: Partition) extends Slot
  private case object Shuffled extends Slot
  private final case class Sent(broadcast: Int) extends Slot

  private final class Task(
      val index: Int,
      val executor: String,
      val slots: Vector[Slot],
      val shuffled: Option[Partition]
  ) extends Partition

  private final class Reads(rdd: RDD[Piece], @transient private val byTask: Map[Int, Seq[Int]])
      extends NarrowDependency(rdd) {
    override def getParents(task: Int): Seq[Int] = byTask.getOrElse(task, Nil)
  }

  /** Where a region of a partition goes. */
  private final case class Delivery(task: Int, slot: Int, region: Region)

  private val json = new ObjectMapper

  /** With the ids of the datasets that it uses. */
  def apply(
      sc: SparkContext,
      datasets: Datasets,
      spec: Site.Spec,
      text: String,
      parcels: Array[Array[Byte]]
  ): (StepRdd, Seq[Long]) = {
    val orders = json.readTree(text).asScala.toVector
    val reads = mutable.LinkedHashMap.empty[Long, (Int, mutable.Buffer[(Int, Int)])]
    val deliveries = mutable.LinkedHashMap.empty[Long, mutable.Buffer[(Int, Delivery)]]
    def slotOf(task: Int, at: Int, slot: JsonNode): Slot = {
      val (dataset, partition) = (slot.path("dataset").asLong, slot.path("partition").asInt)
      slot.get("kind").asText match {
        case "Read" =>
          val (dependency, readers) = reads.getOrElseUpdate(dataset, (reads.size, mutable.Buffer.empty))
          readers += task -> partition
          Read(dependency, datasets(dataset).partitions(partition))
        case "Shuffle" =>
          val (origin, shape) = (slot.at("/region/origin"), slot.at("/region/shape"))
          val region =
            Region(origin.get(0).asLong, origin.get(1).asLong, shape.get(0).asLong, shape.get(1).asLong)
          deliveries.getOrElseUpdate(dataset, mutable.Buffer.empty) += partition -> Delivery(task, at, region)
          Shuffled
        case _ => Sent(slot.get("index").asInt)
      }
    }
    val slots = orders.zipWithIndex.map { case (own, task) =>
      own.get("slots").asScala.toVector.zipWithIndex.map { case (slot, at) => slotOf(task, at, slot) }
    }
    val shuffle = Option.when(deliveries.nonEmpty) {
      val sent = deliveries.toSeq.map { case (dataset, own) =>
        send(datasets(dataset), own.toVector.groupMap(_._1)(_._2), spec)
      }
      sc.union(sent).partitionBy(new HashPartitioner(orders.size))
    }
    val narrow = reads.toSeq.map { case (dataset, (_, readers)) =>
      new Reads(datasets(dataset), readers.toSeq.groupMap(_._1)(_._2))
    }
    val tasks = Array.tabulate[Partition](orders.size)(at =>
      new Task(at, orders(at).get("executor").asText, slots(at), shuffle.map(_.partitions(at)))
    )
    val texts = sc.broadcast(orders.map(own => Serial.write(own.get("text").asText)).toArray)
    val rdd = new StepRdd(
      sc,
      narrow ++ shuffle.map(new OneToOneDependency(_)),
      tasks,
      texts,
      parcels.toVector.map(sc.broadcast(_)),
      spec
    )
    (rdd, (reads.keys ++ deliveries.keys).toSeq)
  }

  private def send(
      dataset: RDD[Piece],
      deliveries: Map[Int, Vector[Delivery]],
      spec: Site.Spec
  ): RDD[(Int, (Int, Array[Byte]))] =
    dataset.mapPartitionsWithIndex { (partition, pieces) =>
      deliveries.get(partition).iterator.flatMap { own =>
        val (site, matrix) = Tasks.open(spec)(pieces.next().in)
        own.iterator.flatMap { case Delivery(task, slot, region) =>
          Using.resource(new Handle(matrix.use(NativeAlgebra.clip(_, region.fields))))(
            site.pack(_).map(parcel => (task, (slot, parcel))).toVector
          )
        }
      }
    }
}
