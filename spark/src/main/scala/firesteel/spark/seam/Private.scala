package firesteel.spark.seam

import java.lang.reflect.InvocationTargetException

/** The private methods that `owner` declares, on one of its instances. */
final class Private(owner: Class[_], instance: AnyRef) {

  /** Throws what the method throws, or a `NoSuchMethodError` where this Spark has no such method. */
  def apply[T](name: String, arguments: Any*): T = {
    val method = owner.getDeclaredMethods
      .find(it => it.getName == name && it.getParameterCount == arguments.size)
      .getOrElse(throw new NoSuchMethodError(s"${owner.getName}.$name"))
    method.setAccessible(true)
    try method.invoke(instance, arguments.map(_.asInstanceOf[AnyRef]): _*).asInstanceOf[T]
    catch {
      case thrown: InvocationTargetException => throw thrown.getCause
      case _: IllegalArgumentException => throw new NoSuchMethodError(s"$method takes other arguments")
    }
  }
}
