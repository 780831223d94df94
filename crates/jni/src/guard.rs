//! The one way from Java into Rust: errors and panics leave as exceptions.

use firesteel_core::{Error, catch_panic};
use jni::errors::Error::JniCall;
use jni::errors::{JniError, ThrowRuntimeExAndDefault};
use jni::strings::JNIString;
use jni::{Env, EnvUnowned};

pub enum Failure {
    Engine(Error),
    Jvm(jni::errors::Error),
}

impl From<Error> for Failure {
    fn from(cause: Error) -> Self {
        Self::Engine(cause)
    }
}

impl From<jni::errors::Error> for Failure {
    fn from(cause: jni::errors::Error) -> Self {
        Self::Jvm(cause)
    }
}

pub type Outcome<T> = Result<T, Failure>;

pub fn guard<'local, T: Default>(
    mut env: EnvUnowned<'local>,
    body: impl FnOnce(&mut Env<'local>) -> Outcome<T>,
) -> T {
    let guarded = |env: &mut Env<'local>| {
        let cause = match catch_panic(|| Ok(body(env))) {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(Failure::Jvm(JniCall(JniError::NoMemory)))) => {
                Error::OutOfMemory("the JVM's heap has no room for a result".into())
            }
            Ok(Err(Failure::Jvm(cause))) => return Err(cause),
            Ok(Err(Failure::Engine(cause))) | Err(cause) => cause,
        };
        let class = match cause {
            Error::Absent(_) => "firesteel/engine/EngineException$Absent",
            Error::BadInput(_) => "firesteel/engine/EngineException$BadInput",
            _ => "firesteel/engine/EngineException",
        };
        // The policy below leaves a pending exception as it is.
        env.throw_new(JNIString::new(class), JNIString::new(cause.to_string())).map(|()| T::default())
    };
    env.with_env(guarded).resolve::<ThrowRuntimeExAndDefault>()
}

/// Exports each function under its JNI name in a class of `firesteel.engine`, behind the guard.
macro_rules! natives {
    (class = $class:literal; $(fn $name:ident<$local:lifetime>($env:pat $(, $arg:ident: $kind:ty)*) -> $result:ty $body:block)*) => {$(
        #[unsafe(export_name = concat!("Java_firesteel_engine_", $class, "_", stringify!($name)))]
        #[allow(non_snake_case)]
        extern "system" fn $name<$local>(env: jni::EnvUnowned<$local>, _: jni::objects::JClass<$local> $(, $arg: $kind)*) -> $result {
            $crate::guard::guard(env, |$env| $body)
        }
    )*};
}
pub(crate) use natives;
