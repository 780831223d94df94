import org.apache.spark.ml.classification.LogisticRegression
import org.apache.spark.ml.feature.VectorAssembler
import org.apache.spark.sql.SparkSession

/** plain.py in Scala. It loads the estimator's class before Spark, and so the plugin, starts. */
object ScalaMain {
  def main(arguments: Array[String]): Unit = {
    val estimator = new LogisticRegression().setMaxIter(5)
    val spark = SparkSession.builder().getOrCreate()
    val rows = spark.range(0, 200, 1, 4).selectExpr("sin(id) a", "id % 7 b", "int(sin(id) + cos(3 * id) > 0) label")
    val model = estimator.fit(new VectorAssembler().setInputCols(Array("a", "b")).setOutputCol("features").transform(rows))
    assert(model.parent == estimator && model.getMaxIter == 5)
    println((model.coefficients.toArray :+ model.intercept).mkString("""RESULT {"model": [""", ",", "]}"))
    spark.stop()
  }
}
