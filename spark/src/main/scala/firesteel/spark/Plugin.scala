package firesteel.spark

import java.util.{Collections, Map => JMap}

import scala.util.Try
import scala.util.control.NonFatal

import org.apache.spark.{SparkConf, SparkContext}
import org.apache.spark.api.plugin.{DriverPlugin, ExecutorPlugin, PluginContext, SparkPlugin}
import org.apache.spark.firesteel.Internals

import firesteel.engine.{Native, NativeLibrary}
import firesteel.spark.cluster.{Executors, Holders, Seat}
import firesteel.spark.monitor.Monitoring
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
    if (context.conf.getBoolean("spark.dynamicAllocation.enabled", defaultValue = false)) {
      for (failure <- Patcher.install(Seq(Holders.seam)))
        Log.warn(s"$failure. An executor may be released during a fit, and its rows are then read again.")
    }
    warnOfOneTask(context.conf)
    Launch.shipJar(sc)
    sc.addSparkListener(application.residency)
    Monitoring.onDriver(application, context)
    Application.current = Some(application)
    // Executors on this machine, or on one like it, find NVIDIA's wheels in the same place.
    Collections.singletonMap(Plugin.Packages, Launch.packages)
  }

  private def warnOfOneTask(conf: SparkConf): Unit = {
    val (ofTask, ofExecutor) = ("spark.task.resource.gpu.amount", "spark.executor.resource.gpu.amount")
    val (amount, gpus) = (conf.getDouble(ofTask, 0), conf.getDouble(ofExecutor, 0))
    val tasks = conf.getOption("spark.executor.cores").map(_.toInt / conf.getDouble("spark.task.cpus", 1))
    if (amount > 0 && gpus > 0 && gpus / amount < 2 && tasks.forall(_ >= 2)) {
      Log.warn(
        s"$ofTask is $amount, so each executor reads its rows with one task at a time. The engine shares the " +
          "GPU among all tasks: unset it, or give 1 / spark.executor.cores."
      )
    }
  }

  override def receive(message: Any): AnyRef =
    Application.current.fold[Any](false)(Driver.answer(_, message)).asInstanceOf[AnyRef]

  override def shutdown(): Unit = Application.current = None
}

private final class OnExecutor extends ExecutorPlugin {
  private var warmUp: Option[Thread] = None
  private var isLocal = false

  /** An exception here would end the executor. */
  override def init(context: PluginContext, extraConf: JMap[String, String]): Unit =
    try start(context, extraConf)
    catch {
      case cause @ (NonFatal(_) | _: LinkageError) =>
        Driver.line = None
        Log.warn(s"firesteel cannot start on this executor: $cause")
    }

  private def start(context: PluginContext, extraConf: JMap[String, String]): Unit = {
    isLocal = context.executorID == Executors.DriverId
    val addresses = Option(context.resources.get("gpu")).fold(Array.empty[String])(_.addresses)
    val isEncrypted = context.conf.getBoolean("spark.io.encryption.enabled", defaultValue = false)
    val whyNoDisk = if (isEncrypted) "spark.io.encryption.enabled keeps them off the disk" else ""
    val folders = Internals.localFolders
    NativeLibrary.packages = extraConf.getOrDefault(Plugin.Packages, "")
    NativeLibrary.whenLoaded(() => Native.configure(addresses, folders, whyNoDisk))
    Driver.line = Some(context)
    Monitoring.onExecutor(context)
    if (!isLocal) {
      val visible = sys.env.get("CUDA_VISIBLE_DEVICES").map(_.split(',').toSeq.map(_.trim).filter(_.nonEmpty))
      val seat = Seat(context.executorID, Internals.ownHost, addresses.toSeq, visible)
      Driver.ask[Boolean](Driver.Register(seat), Executors.listen())
    }
    // A CUDA context takes a third of a second. A failure comes up again, with its reason, at the first fit.
    val backend = Settings.backendIn(context.conf.getAll.toMap)
    def open(): Unit = {
      NativeLibrary.load()
      Native.open(backend): Unit
    }
    warmUp = Option.when(backend != Settings.Off)(new Thread(() => Try(open()): Unit))
    warmUp.foreach { thread =>
      thread.setName("firesteel-warm-up")
      thread.setDaemon(true)
      thread.start()
    }
  }

  override def shutdown(): Unit = {
    // The process must not exit while CUDA is starting.
    warmUp.foreach(_.join(10000))
    // Any other executor's process is about to end, and until then its rounds must not seem to fail.
    if (isLocal && NativeLibrary.isLoaded) Native.releaseAll()
  }
}
