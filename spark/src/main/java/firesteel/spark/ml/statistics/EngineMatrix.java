package firesteel.spark.ml.statistics;

import breeze.linalg.DenseVector;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.apache.spark.mllib.linalg.Matrix;
import org.apache.spark.mllib.linalg.SingularValueDecomposition;
import org.apache.spark.mllib.linalg.Vector;
import org.apache.spark.mllib.linalg.distributed.RowMatrix;
import org.apache.spark.rdd.RDD;

/**
 * A matrix whose passes run on the engine, while Spark's own code decomposes their results. Only Java
 * can reach the methods that are private to Spark's packages.
 */
final class EngineMatrix extends RowMatrix {
  private static final long serialVersionUID = 1;

  private final transient Supplier<Matrix> gramian;
  private final transient Supplier<Matrix> covariance;
  private final transient UnaryOperator<double[]> gramianTimes;

  EngineMatrix(
      RDD<Vector> rows,
      long rowCount,
      int cols,
      Supplier<Matrix> gramian,
      Supplier<Matrix> covariance,
      UnaryOperator<double[]> gramianTimes) {
    super(rows, rowCount, cols);
    this.gramian = gramian;
    this.covariance = covariance;
    this.gramianTimes = gramianTimes;
  }

  @Override
  public Matrix computeGramianMatrix() {
    return gramian.get();
  }

  @Override
  public Matrix computeCovariance() {
    return covariance.get();
  }

  @Override
  @SuppressWarnings("unchecked")
  public DenseVector<Object> multiplyGramianMatrixBy(DenseVector<Object> v) {
    double[] values = (double[]) v.toArray(scala.reflect.ClassTag$.MODULE$.Double());
    return new breeze.linalg.DenseVector$mcD$sp(gramianTimes.apply(values));
  }

  SingularValueDecomposition<RowMatrix, Matrix> sparksSvd(
      int k, boolean computeU, double rCond, int maxIter, double tol, String mode) {
    return computeSVD(k, computeU, rCond, maxIter, tol, mode);
  }
}
