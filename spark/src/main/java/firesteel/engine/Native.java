package firesteel.engine;

/**
 * The engine of this JVM (crates/jni). Call {@link NativeLibrary#load} first. Every method may throw
 * {@link EngineException}. A backend is "cuda", "opencl" or "cpu".
 */
public final class Native {
  private Native() {}

  /** Opens a backend, if that has not happened yet, and describes its device. */
  public static native String open(String backend);

  /** Compares each operation on the backend with plain scalar code. */
  public static native void selfTest(String backend);

  /** Names Python's site-packages, where NVIDIA's wheels may have put NVRTC. */
  public static native void searchPackages(String folder);

  /** NVRTC's version. */
  public static native String compiler();

  /** The kernel cache's folder, if it is writable. */
  public static native String kernelCache();

  /**
   * Creates a table unless it exists, and returns the backend that it is on. A negative budget stands
   * for the backend's default.
   */
  public static native String createTable(long table, String backend, long budgetBytes);

  public static native boolean holds(long table, int partition);

  /** Returns an id for one thread to use, and to end with finishIngest or abandonIngest. */
  public static native long openIngest(long table, int partition, int cols, boolean weighted);

  /**
   * Starts a sparse block whose first row has {@code sparseEntries} entries, or a dense one for -1.
   * Returns the addresses of its values, indices, offsets, labels and weights, then its room in rows
   * and in entries. The addresses hold until the next call for this ingest.
   */
  public static native long[] beginBlock(long ingest, int sparseEntries);

  public static native void commitBlock(long ingest, int rows);

  /** Returns the rows, the rows of positive weight, Σw, Σw², and then Σw for each class. */
  public static native double[] finishIngest(long ingest);

  /** Does nothing if the ingest has ended. */
  public static native void abandonIngest(long ingest);

  /**
   * Sums "moments", or the "logistic" or "softmax" gradient with {@code width} margins, over the
   * partitions. An empty shift is none. crates/core/src/op.rs defines the layouts.
   */
  public static native double[] reduce(
      long table,
      int[] partitions,
      String statistic,
      int cols,
      int width,
      double[] coefficients,
      double[] shift,
      int threads);

  /** Frees a table for good. Returns its peak bytes, and the bytes to and from the device. */
  public static native long[] release(long table);

  public static native void releaseAll();

  /** What all tables hold now, on the host and on the device. */
  public static native long heldBytes();
}
