package firesteel.engine;

/**
 * The engine of this JVM (crates/jni). Call {@link NativeLibrary#load} first. Every method may throw
 * {@link EngineException}. A backend is "cuda", "opencl", "cpu" or "auto".
 */
public final class Native {
  private Native() {}

  /**
   * Names the GPUs to open, as Spark's resource addresses (none: all), and the folders for rows beyond
   * the budgets. A {@code whyNoDisk} that is not empty forbids the folders.
   */
  public static native void configure(String[] addresses, String[] folders, String whyNoDisk);

  /** Opens a backend, or the GPUs that "auto" would weigh, and describes the devices. */
  public static native String open(String backend);

  /** Compares each operation on the backend with plain scalar code. */
  public static native void selfTest(String backend);

  /** Names Python's site-packages, where NVIDIA's wheels may have put NVRTC. */
  public static native void searchPackages(String folder);

  /** Names the jar, whose PTX stands in for NVRTC. */
  public static native void searchJar(String path);

  /** NVRTC's version. Its lack is {@link EngineException.Absent} if the jar has PTX. */
  public static native String compiler();

  /** The kernel cache's folder, if it is writable. */
  public static native String kernelCache();

  /**
   * Creates a table unless it exists; crates/engine/src/table.rs explains the arguments. A negative
   * device budget, an empty profile and empty keys stand for none. Returns the placement: the backend,
   * the device, why it is no GPU (or ""), and whether that reason is a fault.
   */
  public static native String[] openTable(
      long table,
      String backend,
      boolean float32,
      String labels,
      long deviceBudget,
      long hostBudget,
      long gpuHostBudget,
      int sharers,
      int threads,
      double[] profile,
      boolean checksums,
      long[] keys);

  /** Tells which statistic most rounds will sum, and returns the placement for it. */
  public static native String[] expect(long table, String statistic, int width);

  /**
   * Takes over what is kept of this version of a partition. Returns its summary, an empty array if only
   * its features are there, or null.
   */
  public static native long[] adopt(long table, int partition, long version);

  /**
   * Returns an id for one thread to use, and to end with finishIngest or abandonIngest. With -1 columns
   * only the targets are read, for features that are kept. Those are the first one to three of label,
   * weight and baseline.
   */
  public static native long openIngest(long table, int partition, int cols, int targets, long version);

  /**
   * Starts a sparse block whose first row has {@code sparseEntries} entries, or a dense one for -1.
   * Returns the addresses of its values, indices, offsets and three targets, then its room in rows
   * and in entries. The addresses hold until the next call for this ingest.
   */
  public static native long[] beginBlock(long ingest, int sparseEntries);

  public static native void commitBlock(long ingest, int rows);

  /**
   * Has the ingest make its rows from plain columns, by the {@code Recipe} of crates/engine. A segment is three
   * ints: its width, its categories or -1 for numbers, and 1 if it is lenient. Returns the batch's address, its
   * room in rows, and the doubles from one row and from one column to the next.
   */
  public static native long[] beginAssembly(long ingest, int[] segments, double[] scalings, boolean byColumns);

  /** Stores the batch's first rows. */
  public static native void assemble(long ingest, int rows, boolean mayBeSparse);

  /**
   * Returns the summary: columns, entries, checksum, rows and rows of positive weight, and then the
   * bits of Σw, of Σw², and of the details in crates/engine/src/labels.rs.
   */
  public static native long[] finishIngest(long ingest, long version);

  /** Does nothing if the ingest has ended. */
  public static native void abandonIngest(long ingest);

  /**
   * Sums a statistic over the partitions. An empty shift is none. crates/core/src/op.rs has the names
   * and the layouts.
   */
  public static native double[] reduce(
      long table,
      int[] partitions,
      String statistic,
      int cols,
      int width,
      double[] coefficients,
      double[] shift);

  /** Returns, for each of these rows of the partition, its weight and then its values, dense. */
  public static native double[] fetch(long table, int partition, long[] rows);

  /**
   * One step of k-means‖. Each partition is three numbers: itself, its rows and the hashed seed of its
   * draws. Returns the partition, row, draw and cost of each row that may be chosen, and then Σcost.
   */
  public static native double[] lottery(
      long table,
      long[] partitions,
      int clusters,
      String statistic,
      int cols,
      int width,
      double[] coefficients,
      double[] shift);

  /** Spark's local k-means++: {@code count} centres of the points, each of which is a weighted row. */
  public static native double[] seedCentres(double[] points, double[] weights, int count, int cores);

  /** All eigenvalues, by falling size, and then the vectors of the first {@code count}. */
  public static native double[] eigen(double[] symmetric, int count, int cores);

  /**
   * The {@code Equations} of crates/learn. Returns the solution, the diagonal of the inverse and the least
   * pivot's share, or null if they are singular.
   */
  public static native double[] solveNormal(
      double[] covariance, double[] means, double[] withLabel, double labelMean, boolean hasIntercept, int cores);

  /**
   * Gives the table the {@code Problem} of crates/learn, and returns why it is declined, or "". The
   * counts are the width, rows, entries, workers and most iterations.
   */
  public static native String defineProblem(
      long table,
      String loss,
      double[] parameters,
      boolean hasIntercept,
      long[] counts,
      double totalWeight,
      double tolerance,
      double noise,
      double[] scale,
      double[] offset,
      double[] shift,
      double[] ridge,
      double[] lasso,
      double[] lower,
      double[] upper);

  /** On the driver. Returns the name of the method. */
  public static native String startSolver(long table, double[] start);

  /** What to send to every executor, or null at the end. */
  public static native double[] solverRequest(long table);

  public static native long solverReplyLength(long table);

  /** Takes the sum of the executors' answers. */
  public static native void solverAbsorb(long table, double[] sum);

  public static native double[] solverPoint(long table);

  public static native double[] solverHistory(long table);

  /** On an executor, whose partitions have this weight in all. */
  public static native double[] answer(long table, int[] partitions, double weight, double[] request);

  /**
   * Frees a table for good, apart from what is kept. Returns its peak bytes, and the bytes to the device,
   * from the device and to the disk.
   */
  public static native long[] release(long table);

  /** Frees the kept columns of a cached frame. */
  public static native void forget(long source);

  public static native void releaseAll();

  /**
   * The bytes on the host and on the disk, the bytes to and from devices, and the passes. Then, for each
   * open GPU, its backend, name, bytes, budget and fault (or "").
   */
  public static native String[] status();

  public static native double dot(double[] a, double[] b, int cores);

  /**
   * Sets total = own·from + factor·term, and returns total·probe. The others are not `total`. Each may be
   * empty: then `from` is the total itself, and the term or the probe is zero.
   */
  public static native double sweep(
      double[] total, double[] from, double own, double factor, double[] term, double[] probe, int cores);
}
