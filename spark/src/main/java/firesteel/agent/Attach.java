package firesteel.agent;

import com.sun.tools.attach.VirtualMachine;

/** {@code Attach PID JAR} loads an agent into a running JVM, which may not attach to itself. */
public final class Attach {
  private Attach() {}

  public static void main(String[] arguments) {
    try {
      VirtualMachine target = VirtualMachine.attach(arguments[0]);
      target.loadAgent(arguments[1]);
      target.detach();
    } catch (Exception | LinkageError cause) {
      System.out.print(cause);
      System.exit(1);
    }
  }
}
