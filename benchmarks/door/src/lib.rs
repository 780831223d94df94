//! Lets the benchmarks time the engine on the very arrays that its peers get. `engine.py` is the other side.
//! A panic here ends the benchmark, with its message.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char};
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::{Arc, LazyLock};

use firesteel_core::{Block, Features, Op, Precision, Statistic};
use firesteel_engine::{Engine, Ingest, Reading, Spec, Table};

static ENGINE: LazyLock<Engine> = LazyLock::new(Engine::default);

/// Copies rows to a backend. They are dense if `offsets` is null. A budget of 0 is none.
///
/// # Safety
/// `backend` is a C string, and the arrays form a matrix of `rows` × `cols` with one label per row.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn load(
    backend: *const c_char,
    single: bool,
    device_budget: usize,
    host_budget: usize,
    rows: usize,
    cols: usize,
    values: *const f64,
    offsets: *const u64,
    indices: *const u32,
    labels: *const f64,
) -> Box<Arc<Table>> {
    // SAFETY: the caller vouches for every length.
    let (name, block) = unsafe {
        let features = if offsets.is_null() {
            Features::Dense(from_raw_parts(values, rows * cols))
        } else {
            let offsets = from_raw_parts(offsets, rows + 1);
            let entries = offsets[rows] as usize;
            Features::Sparse {
                offsets,
                indices: from_raw_parts(indices, entries),
                values: from_raw_parts(values, entries),
            }
        };
        (
            CStr::from_ptr(backend),
            Block { cols, features, labels: from_raw_parts(labels, rows), weights: None, baselines: None },
        )
    };
    let spec = Spec {
        precision: if single { Precision::Single } else { Precision::Double },
        device_budget: (device_budget > 0).then_some(device_budget),
        host_budget: if host_budget > 0 { host_budget } else { usize::MAX },
        ..Spec::on(name.to_string_lossy().parse().expect("a backend's name"))
    };
    let table = ENGINE.new_table(spec).expect("a working backend");
    let mut ingest = Ingest::new(table.clone(), Reading::of(0, &block)).expect("an ingest");
    ingest.append(&block).and_then(|()| ingest.finish(0)).expect("rows that fit");
    Box::new(table)
}

/// One pass. Returns the seconds that its kernels took.
///
/// # Safety
/// `statistic` is a C string, and the arrays have these lengths.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn sum(
    table: &Arc<Table>,
    statistic: *const c_char,
    cols: usize,
    width: usize,
    coefficient_count: usize,
    result_len: usize,
    coefficients: *const f64,
    result: *mut f64,
) -> f64 {
    // SAFETY: the caller vouches for all three.
    let (name, coefficients, result) = unsafe {
        (
            CStr::from_ptr(statistic),
            from_raw_parts(coefficients, coefficient_count),
            from_raw_parts_mut(result, result_len),
        )
    };
    let statistic = Statistic::named(&name.to_string_lossy(), width).expect("a statistic's name");
    let before = table.usage().kernel_time;
    let sums = Op::new(statistic, cols, coefficients, None).and_then(|op| table.reduce(&[0], &op));
    result.copy_from_slice(&sums.expect("a pass"));
    (table.usage().kernel_time - before).as_secs_f64()
}

#[unsafe(no_mangle)]
pub extern "C" fn bytes_to_device(table: &Arc<Table>) -> usize {
    table.usage().bytes_to_device
}

/// Frees the rows, and returns the most bytes that the table ever held.
#[unsafe(no_mangle)]
pub extern "C" fn release(table: Box<Arc<Table>>) -> usize {
    table.usage().peak_bytes
}
