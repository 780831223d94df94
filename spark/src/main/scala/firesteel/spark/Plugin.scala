package firesteel.spark

import java.util.{Collections, Map => JMap}

import scala.util.Try

import org.apache.spark.SparkContext
import org.apache.spark.api.plugin.{DriverPlugin, ExecutorPlugin, PluginContext, SparkPlugin}

import firesteel.engine.{Native, NativeLibrary}
import firesteel.spark.rows.{Executors, Placement}
import firesteel.spark.seam.Patcher

/** The class to name in `spark.plugins`. */
final class Plugin extends SparkPlugin {
  override def driverPlugin(): DriverPlugin = new OnDriver

  override def executorPlugin(): ExecutorPlugin = new OnExecutor
}

private object Plugin {
  val Packages: String = "packages"
}

private final class OnDriver extends DriverPlugin {
  override def init(sc: SparkContext, context: PluginContext): JMap[String, String] = {
    val application = new Application(sc)
    val settings = application.settings(context.conf.getAll.toMap)
    for (failure <- Patcher.install(Seams.all)) {
      if (settings.strict) throw new UnsupportedOperationException(s"firesteel in strict mode $failure")
      Log.warn(s"$failure. Those calls will run in stock Spark.")
    }
    Launch.shipJar(sc)
    Application.current = Some(application)
    // Executors on this machine, or on one like it, find NVIDIA's wheels in the same place.
    Collections.singletonMap(Plugin.Packages, Launch.packages)
  }

  override def receive(message: Any): AnyRef = {
    Application.current.foreach(_.executors.register(message))
    java.lang.Boolean.TRUE
  }

  override def shutdown(): Unit = Application.current = None
}

private final class OnExecutor extends ExecutorPlugin {
  private var warmUp: Option[Thread] = None

  override def init(context: PluginContext, extraConf: JMap[String, String]): Unit = {
    NativeLibrary.packages = extraConf.getOrDefault(Plugin.Packages, "")
    if (context.executorID != Executors.DriverId) context.ask(Executors.listen(context.executorID))
    // A CUDA context takes a third of a second. A failure comes up again, with its reason, at the first fit.
    val backend = Settings.backendIn(context.conf.getAll.toMap)
    warmUp = Option.when(backend != Settings.Off)(new Thread(() => Try(Placement.choose(backend)): Unit))
    warmUp.foreach { thread =>
      thread.setName("firesteel-warm-up")
      thread.setDaemon(true)
      thread.start()
    }
  }

  override def shutdown(): Unit = {
    // The process must not exit while CUDA is starting.
    warmUp.foreach(_.join(10000))
    if (NativeLibrary.isLoaded) Native.releaseAll()
  }
}
