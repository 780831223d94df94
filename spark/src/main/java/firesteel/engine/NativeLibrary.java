package firesteel.engine;

import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;

/** Loads the engine out of the jar. */
public final class NativeLibrary {
  private static volatile boolean loaded;
  private static Runnable setup = () -> {};
  private static String failure;

  /** Set before the first {@link #load}, for {@link Native#searchPackages}. */
  public static volatile String packages = "";

  private NativeLibrary() {}

  public static boolean isLoaded() {
    return loaded;
  }

  /** Runs {@code action} now if the library is loaded, and else as part of loading it. */
  public static synchronized void whenLoaded(Runnable action) {
    setup = action;
    if (loaded) {
      action.run();
    }
  }

  /** Tries once. Throws an {@link EngineException} with that attempt's reason on every call. */
  public static synchronized void load() {
    if (!loaded && failure == null) {
      try {
        unpackAndLoad();
        if (!packages.isEmpty()) {
          Native.searchPackages(packages);
        }
        setup.run();
        loaded = true;
      } catch (IOException | LinkageError | RuntimeException cause) {
        failure = "the engine's native library did not load: " + cause;
      }
    }
    if (!loaded) {
      throw new EngineException(failure);
    }
  }

  private static void unpackAndLoad() throws IOException {
    String platform = System.getProperty("os.name") + "-" + System.getProperty("os.arch");
    String name = System.mapLibraryName("firesteel");
    String resource = "/firesteel/native/" + platform + "/" + name;
    try (InputStream library = NativeLibrary.class.getResourceAsStream(resource)) {
      if (library == null) {
        throw new IOException("this jar was not built for " + platform);
      }
      // A private folder of its own, so that JVMs on one host do not meet.
      Path folder = Files.createTempDirectory("firesteel");
      Path file = folder.resolve(name);
      try {
        Files.copy(library, file);
        System.load(file.toAbsolutePath().toString());
      } finally {
        Files.deleteIfExists(file);
        Files.delete(folder);
      }
    }
  }
}
