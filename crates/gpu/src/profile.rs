//! What a device can do, as measured: probe.cl.
#![allow(unsafe_code)]

use std::sync::Arc;
use std::time::Instant;

use firesteel_core::{Account, Ledger, Precision, Result};

use crate::device::{Command, Device, Memory, Stream};
use crate::driver::Arg::Long;
use crate::program::{Program, program};

const THREADS: usize = 256;
/// `CHAINS` in the kernel.
const CHAINS: usize = 8;
/// Several times the largest cache of a GPU.
const READ_BYTES: usize = 256 << 20;

/// Per second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Profile {
    pub bytes: f64,
    pub float64_flops: f64,
    pub float32_flops: f64,
}

pub fn program(precision: Precision) -> Program {
    program!("probe.cl", THREADS, precision)
}

pub fn measure(device: &Arc<Device>) -> Result<Profile> {
    let account = Account { ledger: Ledger::new(""), budget: usize::MAX, meter: Arc::default() };
    let memory = Memory::new(device.clone(), account);
    let stream = Stream::new(&memory)?;
    // The best of three, since another process may have the device for a moment.
    let seconds = |command: Command| {
        (0..3).try_fold(f64::INFINITY, |best, _| {
            let start = Instant::now();
            // SAFETY: both kernels read at most the doubles that they are told of, and write only the first.
            unsafe { stream.run(&command) }?;
            stream.finish().map(|()| best.min(start.elapsed().as_secs_f64()))
        })
    };

    let count = READ_BYTES.min(device.driver().capacity()?.free / 8).max(8) / 8;
    let data = memory.buffer::<f64>(count)?;
    stream.zero(&data)?;
    let read = memory.kernel(&program(Precision::Double), "read_all")?;
    let groups = count.div_ceil(CHAINS * THREADS);
    let bytes = 8.0 * count as f64 / seconds(Command::Launch(read, groups, vec![data.arg(), Long(count)]))?;

    let flops = |precision| {
        let kernel = memory.kernel(&program(precision), "multiply_add")?;
        let (groups, steps) = (kernel.resident_groups, 2048);
        let time = seconds(Command::Launch(kernel, groups, vec![data.arg(), Long(steps)]))?;
        Ok((2 * CHAINS * THREADS * groups * steps) as f64 / time)
    };
    Ok(Profile { bytes, float64_flops: flops(Precision::Double)?, float32_flops: flops(Precision::Single)? })
}

impl std::fmt::Display for Profile {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (bandwidth, double, single) =
            (self.bytes / 1e9, self.float64_flops / 1e12, self.float32_flops / 1e12);
        write!(out, "{bandwidth:.0} GB/s, {double:.2} TFLOP/s in float64 and {single:.2} in float32")
    }
}
