package firesteel.engine;

/** What the algebra asks of Spark during an evaluation, on the calling thread. An exception ends it. */
public interface Jobs {
  /** As preferred locations. With none, every step runs in this JVM. */
  String[] executors();

  /** The bytes of `Limits` in crates/algebra/src/cluster.rs, in its order. */
  double[] limits();

  void beforeStep();

  /**
   * Runs the `Orders` of crates/algebra/src/job.rs, given as JSON, and keeps their results. Returns the
   * new dataset's id, and then each partition's executor and entries.
   */
  String[] keep(String tasks, byte[][] broadcasts);

  /** Runs them, and returns their results' parcels. */
  byte[][] collect(String tasks, byte[][] broadcasts);
}
