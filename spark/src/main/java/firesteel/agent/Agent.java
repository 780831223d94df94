package firesteel.agent;

import java.lang.instrument.Instrumentation;

/** The jar as a Java agent. */
public final class Agent {
  /** Null unless the JVM was started with the agent. */
  public static volatile Instrumentation instrumentation;

  private Agent() {}

  /**
   * {@code -javaagent:firesteel.jar} adds the plugin to every SparkContext of this JVM; with {@code
   * =on-request}, to those that set {@code spark.firesteel.enabled}.
   */
  public static void premain(String argument, Instrumentation given) {
    instrumentation = given;
    try {
      firesteel.spark.Launch.install("on-request".equals(argument));
    } catch (LinkageError | RuntimeException cause) {
      // An exception from here would abort the JVM.
      System.err.println("firesteel is off, since it does not fit this Spark: " + cause);
    }
  }
}
