package firesteel.spark.cluster

import firesteel.spark.base.{Misfits, Obstacle, Serial}

/** Values travel as plain bytes. Spark's RPC may not see our classes, and Kryo may demand that they
  * be registered.
  */
private[spark] object Wire {
  def pack[T](body: => T): Array[Byte] =
    Serial.write(
      try Right(body)
      catch {
        case obstacle: Obstacle => Left(obstacle)
        case cause: LinkageError => Left(Obstacle.Declined(Misfits.reason(cause)))
      }
    )

  /** Returns what `pack`'s body returned, or throws the obstacle that it threw. */
  def unpack[T](bytes: Array[Byte]): T = Serial.read[Either[Obstacle, T]](bytes).toTry.get
}
