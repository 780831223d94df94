package firesteel.spark

import firesteel.spark.ml.LogisticFit
import firesteel.spark.seam.Seam

/** Every method of MLlib that firesteel takes over. */
object Seams {
  private val Classification = "org.apache.spark.ml.classification."
  private val Dataset = "org.apache.spark.sql.Dataset"

  /** `train(Dataset)` of a predictor, whose model class is named after it. */
  private def train(owner: String, neighbour: String)(adapter: => Adapter): Seam =
    Seam(owner, "train", Seq(Dataset), owner + "Model", neighbour)(
      Dispatch(owner.split('.').last + ".fit", adapter, _)
    )

  val all: Seq[Seam] = Seq(
    train(Classification + "LogisticRegression", "ClassifierParams")(LogisticFit)
  )
}
