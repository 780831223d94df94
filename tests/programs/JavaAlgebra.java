import firesteel.linalg.LazyMatrix;
import java.util.HashMap;
import java.util.Map;
import org.apache.spark.mllib.linalg.DenseMatrix;
import org.apache.spark.mllib.linalg.Matrix;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;

/** Formulas as a Java program writes them. */
public final class JavaAlgebra {
  private static Matrix numberedSecondColumn(long firstRow, Matrix block) {
    double[] values = new double[block.numRows()];
    java.util.Arrays.setAll(values, row -> firstRow + row + block.apply(row, 1));
    return new DenseMatrix(values.length, 1, values);
  }

  public static Map<String, Matrix> results(Dataset<Row> frame) {
    LazyMatrix x = LazyMatrix.of(frame, "features", "index"), gramian = x.t().times(x).cache();
    LazyMatrix positive = x.gt(LazyMatrix.number(0)), first = x.slice(0, x.rows(), 0, 1);
    Map<String, Matrix> results = new HashMap<>();
    Map.of(
            "formula", LazyMatrix.where(positive, x.abs().sqrt(), x.multiply(2).minus(1).exp()).sum(1),
            "ridge", gramian.plus(LazyMatrix.eye(x.cols()).multiply(0.1)).solve(x.t().times(first)),
            "stack", LazyMatrix.hstack(x, x.minus(x.mean(0))).max(0),
            "eigenvalues", gramian.eigh().values(),
            "cholesky", gramian.cholesky().diagonal(),
            "r", x.qr().r(),
            "pca", x.dspca(2).s(),
            "als", x.dals(2, 0.1).u(),
            "blocks", x.mapBlocks(1, JavaAlgebra::numberedSecondColumn),
            "back", LazyMatrix.of(LazyMatrix.of(x.toLocalSparse()).toRowMatrix()).norm(0))
        .forEach((name, matrix) -> results.put(name, matrix.toLocal()));
    return results;
  }
}
