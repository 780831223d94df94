package firesteel.spark.seam

import java.lang.instrument.Instrumentation
import java.nio.file.{Path, Paths}
import java.util.concurrent.TimeUnit

import firesteel.agent.Agent

/** Gets the means to change a class that is already loaded. */
object LateAgent {
  private val PatienceSeconds = 60L

  def jar: Path = Paths.get(classOf[Agent].getProtectionDomain.getCodeSource.getLocation.toURI)

  def instrumentation(): Instrumentation = Option(Agent.instrumentation).getOrElse {
    attach()
    // The JVM loads an agent in the system's loader, which may not be ours.
    val agent = ClassLoader.getSystemClassLoader.loadClass(classOf[Agent].getName)
    agent.getField("instrumentation").get(null).asInstanceOf[Instrumentation]
  }

  private def attach(): Unit = {
    val java = Paths.get(System.getProperty("java.home"), "bin", "java")
    val command = Seq[Any](java, "-cp", jar, "firesteel.agent.Attach", ProcessHandle.current.pid, jar)
    val child = new ProcessBuilder(command.map(_.toString): _*).redirectErrorStream(true).start()
    try {
      val ended = child.waitFor(PatienceSeconds, TimeUnit.SECONDS)
      if (!ended || child.exitValue != 0) {
        val cause = if (ended) new String(child.getInputStream.readAllBytes()).trim else "it timed out"
        throw new IllegalStateException(
          s"the class was loaded before the plugin started, and attaching to this JVM failed ($cause); " +
            s"use `firesteel submit`, or start the driver with -javaagent:$jar"
        )
      }
    } finally child.destroy()
  }
}
