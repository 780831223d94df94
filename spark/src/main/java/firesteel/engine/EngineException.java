package firesteel.engine;

/** An error or a panic of the engine. The message names the cause. */
@SuppressWarnings("serial")
public class EngineException extends RuntimeException {
  public EngineException(String message) {
    super(message);
  }

  /** This machine has no such device. */
  public static final class Absent extends EngineException {
    public Absent(String message) {
      super(message);
    }
  }

  /** Rows that Spark refuses too. */
  public static final class BadInput extends EngineException {
    public BadInput(String message) {
      super(message);
    }
  }
}
