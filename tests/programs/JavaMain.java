import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.SparkPlugin;
import org.apache.spark.ml.classification.LogisticRegression;
import org.apache.spark.ml.feature.VectorAssembler;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/** Prints the heap bytes that a fit allocates for each further cached row, dense and sparse. */
public final class JavaMain {
  /** A plugin of the user's own. */
  public static final class OwnPlugin implements SparkPlugin {
    @Override
    public DriverPlugin driverPlugin() {
      System.out.println("the program's own plugin started");
      return null;
    }

    @Override
    public ExecutorPlugin executorPlugin() {
      return null;
    }
  }

  /** Leaves out this thread's planning, whose cost does not depend on the rows. */
  private static long allocatedByOtherThreads() {
    ThreadMXBean threads = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    long all = Arrays.stream(threads.getThreadAllocatedBytes(threads.getAllThreadIds())).sum();
    return all - threads.getCurrentThreadAllocatedBytes();
  }

  private static long allocatedByFit(SparkSession spark, long rows, String... inputs) {
    Dataset<Row> numbers = spark.range(0, rows, 1, 2).selectExpr("sin(id) a", "0 zero", "id % 2 label");
    VectorAssembler assembler = new VectorAssembler().setInputCols(inputs).setOutputCol("features");
    Dataset<Row> frame = assembler.transform(numbers).select("features", "label").cache();
    frame.count();
    long before = allocatedByOtherThreads();
    new LogisticRegression().setMaxIter(1).fit(frame);
    return allocatedByOtherThreads() - before;
  }

  private static double perRow(SparkSession spark, String... inputs) {
    allocatedByFit(spark, 1000, inputs);
    return allocatedByFit(spark, 1_000_000, inputs) / 1e6;
  }

  public static void main(String[] arguments) {
    SparkSession spark = SparkSession.builder().getOrCreate();
    double dense = perRow(spark, "a"), sparse = perRow(spark, "a", "zero", "zero", "zero", "zero");
    System.out.println("RESULT {\"dense\": " + dense + ", \"sparse\": " + sparse + "}");
    spark.stop();
  }
}
