package firesteel.spark.base

import java.io.{ByteArrayInputStream, ByteArrayOutputStream, ObjectOutputStream}

import scala.util.Using

import org.apache.commons.io.input.ClassLoaderObjectInputStream

/** Java's serialisation, with the plugin's classes in view. Spark's own cannot then read a primitive's class. */
private[spark] object Serial {

  /** `replace` gives what is written in each object's place. */
  def write(value: Any, replace: AnyRef => AnyRef = identity): Array[Byte] = {
    val bytes = new ByteArrayOutputStream
    val writer = new ObjectOutputStream(bytes) {
      enableReplaceObject(true)

      override def replaceObject(own: AnyRef): AnyRef = replace(own)
    }
    Using.resource(writer)(_.writeObject(value))
    bytes.toByteArray
  }

  def read[T](bytes: Array[Byte], resolve: AnyRef => AnyRef = identity): T = {
    val reader = new ClassLoaderObjectInputStream(getClass.getClassLoader, new ByteArrayInputStream(bytes)) {
      enableResolveObject(true)

      override def resolveObject(own: AnyRef): AnyRef = resolve(own)
    }
    Using.resource(reader)(_.readObject().asInstanceOf[T])
  }
}
