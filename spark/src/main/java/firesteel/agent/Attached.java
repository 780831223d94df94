package firesteel.agent;

import java.lang.instrument.Instrumentation;

/**
 * The agent that {@link Attach} loads, from a jar of this class alone. An agent's jar joins the system
 * class path, and the whole jar there would split our classes between two loaders.
 */
public final class Attached {
  public static volatile Instrumentation instrumentation;

  private Attached() {}

  public static void agentmain(String argument, Instrumentation given) {
    instrumentation = given;
  }
}
