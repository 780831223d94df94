//! One suite for every backend: each instruction set of the CPU, CUDA, and the kernels as OpenCL C.
//! A backend that this machine lacks is listed as ignored, with the reason.

mod cases;
mod opencl;

use std::sync::Arc;

use firesteel_core::{Backend, Error, Result};
use firesteel_cpu::Cpu;
use firesteel_gpu::Gpu;
use firesteel_gpu::cuda::Cuda;
use firesteel_gpu::driver::Driver;
use libtest_mimic::{Arguments, Trial};

fn gpu(driver: Result<impl Driver + 'static>) -> Result<Arc<dyn Backend>> {
    Ok(Arc::new(Gpu::new(Box::new(driver?))?))
}

fn main() {
    let cpus = Cpu::each_instruction_set().into_iter().map(|cpu| (cpu.describe(), Ok(Arc::new(cpu) as _)));
    let gpus = [("CUDA".to_owned(), gpu(Cuda::open())), ("OpenCL C".to_owned(), gpu(opencl::OpenCl::open()))];
    let mut trials = Vec::new();
    for (name, backend) in cpus.chain(gpus) {
        if let Err(Error::Absent(reason)) = &backend {
            println!("SKIPPING {name}: {reason}");
        }
        for &(case, run) in cases::ALL {
            let (backend, absent) = (backend.clone(), matches!(backend, Err(Error::Absent(_))));
            let trial = Trial::test(format!("{name}: {case}"), move || {
                run(&*backend?);
                Ok(())
            });
            trials.push(trial.with_ignored_flag(absent));
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
