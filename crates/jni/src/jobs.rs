//! The algebra's cluster, as calls back into a `firesteel.engine.Jobs` on the calling thread.

use std::cell::{Cell, RefCell};
use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, Sender, channel};

use firesteel_algebra::{Cluster, Dataset, Evaluator, Holding, Job, Limits, Site};
use firesteel_core::{Error, Result};
use jni::objects::{JByteArray, JDoubleArray, JObject, JObjectArray, JString};
use jni::{Env, jni_sig, jni_str};
use parking_lot::Mutex;

use crate::arrays::{read_doubles, read_strings};
use crate::guard::{Failure, Outcome};

type Parcels<'local> = JObjectArray<'local, JByteArray<'local>>;

static UNUSED: LazyLock<(Sender<u64>, Mutex<Receiver<u64>>)> = LazyLock::new(|| {
    let (sender, receiver) = channel();
    (sender, Mutex::new(receiver))
});

pub fn dataset(id: u64) -> Dataset {
    Dataset { id, unused: UNUSED.0.clone() }
}

pub fn unused_datasets() -> Vec<usize> {
    UNUSED.1.lock().try_iter().map(|id| id as usize).collect()
}

struct Jobs<'a, 'local> {
    env: RefCell<&'a mut Env<'local>>,
    object: &'a JObject<'local>,
    limits: Limits,
    /// What went wrong in the JVM, whose exception is still pending.
    failure: Cell<Option<Failure>>,
}

impl Jobs<'_, '_> {
    fn in_jvm<T>(&self, body: impl FnOnce(&mut Env<'_>) -> Outcome<T>) -> Result<T> {
        self.env.borrow_mut().with_local_frame(16, body).map_err(|failure| {
            self.failure.set(Some(failure));
            Error::Misuse("a call into the JVM failed".into())
        })
    }
}

fn arguments<'local>(env: &mut Env<'local>, job: &Job) -> Outcome<(JString<'local>, Parcels<'local>)> {
    let broadcasts = Parcels::new(env, job.broadcasts.len(), JByteArray::default())?;
    for (index, parcel) in job.broadcasts.iter().enumerate() {
        env.with_local_frame(1, |env| {
            env.byte_array_from_slice(parcel).and_then(|bytes| broadcasts.set_element(env, index, bytes))
        })?;
    }
    Ok((JString::new(env, job.tasks_in_json())?, broadcasts))
}

impl Cluster for Jobs<'_, '_> {
    fn limits(&self) -> &Limits {
        &self.limits
    }

    fn keep(&self, job: &Job) -> Result<(Dataset, Vec<Holding>)> {
        let fields = self.in_jvm(|env| {
            let (tasks, broadcasts) = arguments(env, job)?;
            let signature = jni_sig!("(Ljava/lang/String;[[B)[Ljava/lang/String;");
            let fields = env
                .call_method(
                    self.object,
                    jni_str!("keep"),
                    signature,
                    &[(&tasks).into(), (&broadcasts).into()],
                )?
                .l()?;
            read_strings(env, &env.cast_local::<JObjectArray<'_, JString<'_>>>(fields)?)
        })?;
        let number = |text: &String| text.parse::<u64>().expect("Jobs.keep writes integers");
        let holding = |[executor, entries]: &[String; 2]| Holding {
            executor: executor.clone(),
            entries: number(entries) as f64,
        };
        Ok((dataset(number(&fields[0])), fields[1..].as_chunks().0.iter().map(holding).collect()))
    }

    fn collect(&self, job: &Job, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.in_jvm(|env| {
            let (tasks, broadcasts) = arguments(env, job)?;
            let signature = jni_sig!("(Ljava/lang/String;[[B)[[B");
            let parcels = env
                .call_method(
                    self.object,
                    jni_str!("collect"),
                    signature,
                    &[(&tasks).into(), (&broadcasts).into()],
                )?
                .l()?;
            let parcels = env.cast_local::<Parcels<'_>>(parcels)?;
            for index in 0..parcels.len(env)? {
                take(&env.with_local_frame(1, |env| {
                    parcels.get_element(env, index).and_then(|bytes| env.convert_byte_array(bytes))
                })?)?;
            }
            Ok(())
        })
    }
}

pub fn evaluate<'local, T>(
    env: &mut Env<'local>,
    site: &Site,
    object: &JObject<'local>,
    optimises: bool,
    body: impl FnOnce(&Evaluator<'_>) -> Result<T>,
) -> Outcome<T> {
    let executors =
        env.call_method(object, jni_str!("executors"), jni_sig!("()[Ljava/lang/String;"), &[])?.l()?;
    let executors = read_strings(env, &env.cast_local::<JObjectArray<'_, JString<'_>>>(executors)?)?;
    let bytes = env.call_method(object, jni_str!("limits"), jni_sig!("()[D"), &[])?.l()?;
    let bytes = read_doubles(env, &env.cast_local::<JDoubleArray<'_>>(bytes)?)?;
    let limits = Limits { executors, piece_bytes: bytes[0], gather_bytes: bytes[1], collect_bytes: bytes[2] };
    let jobs = Jobs { env: RefCell::new(env), object, limits, failure: Cell::new(None) };
    let may_go_on = || {
        jobs.in_jvm(|env| {
            Ok(env.call_method(object, jni_str!("beforeStep"), jni_sig!("()V"), &[]).map(drop)?)
        })
    };
    let cluster = (!jobs.limits.executors.is_empty()).then_some(&jobs as _);
    body(&Evaluator { site, cluster, optimises, may_go_on: &may_go_on })
        .map_err(|cause| jobs.failure.take().unwrap_or(cause.into()))
}
