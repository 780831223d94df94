package firesteel.spark.seam

import java.lang.reflect.{InvocationTargetException, Method}

/** The private methods that `owner` declares, on one of its instances. */
final class Private(owner: Class[_], instance: AnyRef) {

  /** Throws a `NoSuchMethodError` where this Spark has no such method. */
  def apply[T](name: String, arguments: Any*): T = {
    val method = owner.getDeclaredMethods
      .find(it => it.getName == name && it.getParameterCount == arguments.size)
      .getOrElse(throw new NoSuchMethodError(s"${owner.getName}.$name"))
    Private.invoke(method, instance, arguments.map(_.asInstanceOf[AnyRef])).asInstanceOf[T]
  }
}

private object Private {

  /** What the method throws comes through as it is. */
  def invoke(method: Method, instance: AnyRef, arguments: Seq[AnyRef]): AnyRef = {
    method.setAccessible(true)
    try method.invoke(instance, arguments: _*)
    catch {
      case thrown: InvocationTargetException => throw thrown.getCause
      case _: IllegalArgumentException => throw new NoSuchMethodError(s"$method takes other arguments")
    }
  }
}
