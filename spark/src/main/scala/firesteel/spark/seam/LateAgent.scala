package firesteel.spark.seam

import java.lang.instrument.Instrumentation
import java.nio.file.{Files, Path, Paths}
import java.util.concurrent.TimeUnit
import java.util.jar.{JarEntry, JarOutputStream, Manifest}

import scala.util.Using

import firesteel.agent.Agent

/** Gets the means to change a class that is already loaded. */
object LateAgent {
  private val AgentClass = "firesteel.agent.Attached"
  private val PatienceSeconds = 60L

  def jar: Path = Paths.get(classOf[Agent].getProtectionDomain.getCodeSource.getLocation.toURI)

  def instrumentation(): Instrumentation = Option(Agent.instrumentation).getOrElse(attached)

  private lazy val attached: Instrumentation = {
    val agentJar = Files.createTempFile("firesteel-agent", ".jar")
    agentJar.toFile.deleteOnExit()
    writeAgent(agentJar)
    attach(agentJar)
    val agent = ClassLoader.getSystemClassLoader.loadClass(AgentClass)
    agent.getField("instrumentation").get(null).asInstanceOf[Instrumentation]
  }

  private def writeAgent(agentJar: Path): Unit = {
    val (manifest, file) = (new Manifest, AgentClass.replace('.', '/') + ".class")
    val attributes =
      Seq("Manifest-Version" -> "1.0", "Agent-Class" -> AgentClass, "Can-Retransform-Classes" -> "true")
    attributes.foreach { case (name, value) => manifest.getMainAttributes.putValue(name, value) }
    Using.resource(new JarOutputStream(Files.newOutputStream(agentJar), manifest)) { output =>
      output.putNextEntry(new JarEntry(file))
      Using.resource(getClass.getResourceAsStream("/" + file))(_.transferTo(output))
    }
  }

  private def attach(agentJar: Path): Unit = {
    val java = Paths.get(System.getProperty("java.home"), "bin", "java")
    val command = Seq[Any](java, "-cp", jar, "firesteel.agent.Attach", ProcessHandle.current.pid, agentJar)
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
