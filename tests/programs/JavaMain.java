import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.util.Arrays;
import org.apache.spark.api.plugin.DriverPlugin;
import org.apache.spark.api.plugin.ExecutorPlugin;
import org.apache.spark.api.plugin.SparkPlugin;
import org.apache.spark.ml.classification.LogisticRegression;
import org.apache.spark.ml.classification.LogisticRegressionModel;
import org.apache.spark.ml.feature.VectorAssembler;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;

/**
 * With "allocation", prints the heap bytes that a fit allocates per cached row beyond Spark's bare
 * scan. With "subclass", how often a subclass's `train` runs in a fit, on the engine and in stock.
 */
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
    Dataset<Row> numbers = spark.range(0, rows, 1, 2).selectExpr("sin(id) a", "0 zero", "double(id % 2) label");
    VectorAssembler assembler = new VectorAssembler().setInputCols(inputs).setOutputCol("features");
    Dataset<Row> frame = assembler.transform(numbers).select("features", "label").cache();
    frame.count();
    long start = allocatedByOtherThreads();
    frame.queryExecution().toRdd().count();
    long scanned = allocatedByOtherThreads();
    new LogisticRegression().setMaxIter(1).fit(frame);
    return (allocatedByOtherThreads() - scanned) - (scanned - start);
  }

  private static double perRow(SparkSession spark, String... inputs) {
    allocatedByFit(spark, 1000, inputs);
    // So many that the few megabytes which any fit allocates do not count.
    return allocatedByFit(spark, 4_000_000, inputs) / 4e6;
  }

  private static final class Counting extends LogisticRegression {
    int runs;

    @Override
    public LogisticRegressionModel train(Dataset<?> rows) {
      runs++;
      return super.train(rows);
    }
  }

  private static int overridesRun(SparkSession spark, String backend) {
    spark.conf().set("spark.firesteel.backend", backend);
    Counting estimator = new Counting();
    VectorAssembler assembler = new VectorAssembler().setInputCols(new String[] {"id"}).setOutputCol("features");
    estimator.setMaxIter(1).fit(assembler.transform(spark.range(10).selectExpr("id", "id % 2 label")));
    return estimator.runs;
  }

  public static void main(String[] arguments) {
    SparkSession spark = SparkSession.builder().getOrCreate();
    if (arguments[0].equals("allocation")) {
      double dense = perRow(spark, "a"), sparse = perRow(spark, "a", "zero", "zero", "zero", "zero");
      System.out.printf("RESULT {\"dense\": %s, \"sparse\": %s}%n", dense, sparse);
    } else {
      System.out.printf("RESULT [%s, %s]%n", overridesRun(spark, "cpu"), overridesRun(spark, "off"));
    }
    spark.stop();
  }
}
