//! The native methods of `firesteel.engine.Native`, which documents them.
#![allow(unsafe_code)] // Only to export the symbols.

mod arrays;
mod guard;

use std::sync::LazyLock;

use firesteel_core::{Error, Loss, Op, Shape, Statistic};
use firesteel_engine::{BackendKind, Backends, Engine, reference};
use jni::objects::{JClass, JDoubleArray, JIntArray, JLongArray, JString};
use jni::sys::{jboolean, jint, jlong};
use jni::{Env, EnvUnowned};

use arrays::{doubles, longs, read_doubles, read_ids};
use guard::{Outcome, guard};

/// JNI's entry points are static, so the process has one engine, and this is its owner.
static ENGINE: LazyLock<Engine> = LazyLock::new(Engine::default);

/// Exports each function under its JNI name, behind the guard.
macro_rules! natives {
    ($(fn $name:ident<$local:lifetime>($env:pat $(, $arg:ident: $kind:ty)*) -> $result:ty $body:block)*) => {$(
        #[unsafe(export_name = concat!("Java_firesteel_engine_Native_", stringify!($name)))]
        #[allow(non_snake_case)]
        extern "system" fn $name<$local>(env: EnvUnowned<$local>, _: JClass<$local> $(, $arg: $kind)*) -> $result {
            guard(env, |$env| $body)
        }
    )*};
}

fn backend(env: &Env<'_>, name: &JString<'_>) -> Outcome<BackendKind> {
    Ok(name.try_to_string(env)?.parse()?)
}

fn size(number: jint) -> Outcome<usize> {
    Ok(usize::try_from(number).map_err(|_| Error::Misuse(format!("the size {number} is negative")))?)
}

fn statistic(name: &str, width: usize) -> Outcome<Statistic> {
    match name {
        "moments" => Ok(Statistic::Moments),
        "logistic" => Ok(Statistic::Gradient(Loss::Logistic)),
        "softmax" => Ok(Statistic::Gradient(Loss::Softmax { classes: width })),
        _ => Err(Error::Misuse(format!("there is no statistic named {name:?}")).into()),
    }
}

natives! {
    fn open<'l>(env, name: JString<'l>) -> JString<'l> {
        let description = ENGINE.backends.get(backend(env, &name)?)?.describe();
        Ok(JString::new(env, description)?)
    }

    fn selfTest<'l>(env, name: JString<'l>) -> () {
        Ok(reference::self_test(&ENGINE.backends, backend(env, &name)?)?)
    }

    fn searchPackages<'l>(env, folder: JString<'l>) -> () {
        Backends::search_packages(folder.try_to_string(env)?.as_ref());
        Ok(())
    }

    fn compiler<'l>(env) -> JString<'l> {
        Ok(JString::new(env, Backends::compiler()?)?)
    }

    fn kernelCache<'l>(env) -> JString<'l> {
        Ok(JString::new(env, Backends::kernel_cache()?)?)
    }

    fn createTable<'l>(env, table: jlong, name: JString<'l>, budget: jlong) -> JString<'l> {
        let kind = ENGINE.create_table(table, backend(env, &name)?, usize::try_from(budget).ok())?;
        Ok(JString::new(env, kind.name())?)
    }

    fn holds<'l>(_, table: jlong, partition: jint) -> jboolean {
        Ok(ENGINE.table(table).is_ok_and(|table| table.holds(partition.cast_unsigned())))
    }

    fn openIngest<'l>(_, table: jlong, partition: jint, cols: jint, weighted: jboolean) -> jlong {
        Ok(ENGINE.open_ingest(table, partition.cast_unsigned(), Shape { cols: size(cols)?, weighted })?)
    }

    fn beginBlock<'l>(env, ingest: jlong, sparse_entries: jint) -> JLongArray<'l> {
        let (layout, start) = ENGINE.with_ingest(ingest, |ingest| {
            let (layout, slot) = ingest.begin(usize::try_from(sparse_entries).ok())?;
            Ok((layout, slot.as_mut_ptr().expose_provenance()))
        })?;
        let addresses = layout.regions().all().map(|region| start + region.start);
        longs(env, &[&addresses[..], &[layout.rows, layout.entries]].concat())
    }

    fn commitBlock<'l>(_, ingest: jlong, rows: jint) -> () {
        let rows = size(rows)?;
        Ok(ENGINE.with_ingest(ingest, |ingest| ingest.commit(rows))?)
    }

    fn finishIngest<'l>(env, ingest: jlong) -> JDoubleArray<'l> {
        let labels = ENGINE.close_ingest(ingest)?.finish()?;
        let totals = [labels.rows as f64, labels.positive_rows as f64, labels.weight_sum, labels.weight_square_sum];
        doubles(env, &[&totals[..], &labels.class_weights].concat())
    }

    fn abandonIngest<'l>(_, ingest: jlong) -> () {
        drop(ENGINE.close_ingest(ingest));
        Ok(())
    }

    fn reduce<'l>(
        env,
        table: jlong,
        partitions: JIntArray<'l>,
        name: JString<'l>,
        cols: jint,
        width: jint,
        coefficients: JDoubleArray<'l>,
        shift: JDoubleArray<'l>,
        threads: jint
    ) -> JDoubleArray<'l> {
        let statistic = statistic(&name.try_to_string(env)?, size(width)?)?;
        let (coefficients, shift) = (read_doubles(env, &coefficients)?, read_doubles(env, &shift)?);
        let op = Op::new(statistic, size(cols)?, &coefficients, (!shift.is_empty()).then_some(&shift))?;
        let sums = ENGINE.table(table)?.reduce(&read_ids(env, &partitions)?, &op, size(threads)?)?;
        doubles(env, &sums)
    }

    fn release<'l>(env, table: jlong) -> JLongArray<'l> {
        let usage = ENGINE.release(table);
        longs(env, &[usage.peak_bytes, usage.bytes_to_device, usage.bytes_from_device])
    }

    fn releaseAll<'l>(_) -> () {
        ENGINE.release_all();
        Ok(())
    }

    fn heldBytes<'l>(_) -> jlong {
        Ok((ENGINE.backends.host_memory.held() + ENGINE.backends.device_memory.held()) as jlong)
    }
}
