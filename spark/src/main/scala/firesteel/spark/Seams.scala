package firesteel.spark

import firesteel.spark.algebra.{BlockProduct, RowProduct, TallSkinnyQr}
import firesteel.spark.ml.bayes.BayesFit
import firesteel.spark.ml.clustering.{KMeansFit, MixtureFit, RddKMeansFit}
import firesteel.spark.ml.linear._
import firesteel.spark.ml.statistics._
import firesteel.spark.seam.{Invocation, Seam}

/** Every method of MLlib that firesteel takes over. Class names here are relative to Spark's package. */
object Seams {
  private val Spark = "org.apache.spark."
  private val (dataset, rdd, matrix) = ("sql.Dataset", "rdd.RDD", "mllib.linalg.Matrix")
  private val blocks = "mllib.linalg.distributed.BlockMatrix"

  /** For each package, a class that loads no seam's owner. */
  private val neighbours = Map(
    "ml.classification" -> "ClassifierParams",
    "ml.clustering" -> "KMeansParams",
    "ml.feature" -> "PCAParams",
    "ml.regression" -> "LinearRegressionParams",
    "ml.stat" -> "MultiClassSummarizer",
    "mllib.clustering" -> "VectorWithNorm",
    "mllib.linalg.distributed" -> "DistributedMatrix",
    "mllib.regression" -> "LabeledPoint"
  )

  /** @param operation its name in the log and the report
    * @param takes whether a call is one for this seam. Any other goes on, perhaps to another seam.
    */
  private def seam(owner: String, method: String, parameters: String*)(
      result: String,
      operation: String,
      adapter: => Adapter,
      takes: Invocation => Boolean = _ => true
  ): Seam = {
    def full(name: String) = if (name.length == 1 || name.matches("(java|scala)\\..*")) name else Spark + name
    val neighbour = neighbours(owner.take(owner.lastIndexOf('.')))
    Seam(full(owner), method, parameters.map(full), full(result), neighbour) { invocation =>
      if (takes(invocation)) Dispatch(operation, adapter, invocation) else null
    }
  }

  /** Of an estimator, whose model class is named after it. */
  private def fit(owner: String, method: String, more: String*)(adapter: => Adapter): Seam =
    seam(owner, method, dataset +: more: _*)(owner + "Model", owner.split('.').last + ".fit", adapter)

  private def ofRowMatrix(method: String, parameters: String*)(result: String, adapter: => Adapter): Seam = {
    val operation = "RowMatrix." + method.stripSuffix("AndExplainedVariance")
    seam("mllib.linalg.distributed.RowMatrix", method, parameters: _*)(result, operation, adapter)
  }

  val all: Seq[Seam] = Seq(
    fit("ml.classification.LogisticRegression", "train")(LogisticFit),
    fit("ml.classification.LinearSVC", "train")(SvcFit),
    fit("ml.classification.NaiveBayes", "trainWithLabelCheck", "Z")(BayesFit),
    fit("ml.regression.LinearRegression", "train")(RegressionFit),
    fit("ml.regression.GeneralizedLinearRegression", "train")(GlmFit),
    fit("ml.regression.AFTSurvivalRegression", "train")(SurvivalFit),
    fit("ml.clustering.KMeans", "fit")(KMeansFit),
    fit("ml.clustering.GaussianMixture", "fit")(MixtureFit),
    fit("ml.feature.PCA", "fit")(PcaFit),
    // Spearman's method ranks the values, and then comes to computeCovariance.
    seam("ml.stat.Correlation$", "corr", dataset, "java.lang.String", "java.lang.String")(
      dataset,
      "Correlation.corr",
      Pearson,
      _.argument[String](2) == "pearson"
    ),
    ofRowMatrix("computeGramianMatrix")(matrix, RowMatrices.gramian),
    ofRowMatrix("computeCovariance")(matrix, RowMatrices.covariance),
    ofRowMatrix("computePrincipalComponentsAndExplainedVariance", "I")(
      "scala.Tuple2",
      RowMatrices.components
    ),
    ofRowMatrix("computeSVD", "I", "Z", "D", "I", "D", "java.lang.String")(
      "mllib.linalg.SingularValueDecomposition",
      RowMatrices.svd
    ),
    // IndexedRowMatrix.multiply comes here too.
    ofRowMatrix("multiply", matrix)("mllib.linalg.distributed.RowMatrix", RowProduct),
    ofRowMatrix("tallSkinnyQR", "Z")("mllib.linalg.QRDecomposition", TallSkinnyQr),
    seam(blocks, "multiply", blocks, "I")(blocks, "BlockMatrix.multiply", BlockProduct),
    Seam(Spark + blocks, "transpose", Nil, Spark + blocks, neighbours("mllib.linalg.distributed"))(
      BlockProduct.transpose
    ),
    seam("mllib.clustering.KMeans", "runWithWeight", rdd, "Z", "scala.Option")(
      "mllib.clustering.KMeansModel",
      "KMeans.run",
      RddKMeansFit
    ),
    // With two classes and Spark's L1 or L2 penalty, it comes to LogisticRegression instead.
    seam("mllib.regression.GeneralizedLinearAlgorithm", "run", rdd, "mllib.linalg.Vector")(
      "mllib.regression.GeneralizedLinearModel",
      "LogisticRegressionWithLBFGS.run",
      RddLogisticFit,
      _.self[AnyRef].getClass.getName == Spark + "mllib.classification.LogisticRegressionWithLBFGS"
    )
  )
}
