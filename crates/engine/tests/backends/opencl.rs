//! A minimal driver for an OpenCL CPU device (PoCL), so that a machine without a GPU runs the kernels in
//! their portable form, and all of their host code. Shared virtual memory gives it flat addresses.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::c_void;
use std::fmt::Display;
use std::ptr::null;
use std::sync::Arc;

use firesteel_core::{Error, Result};
use firesteel_gpu::driver::{Address, Arg, Driver, Kernel, Pinned, Queue};
use firesteel_gpu::program::{Dialect, Program};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::device::{CL_DEVICE_TYPE_CPU, Device, get_all_devices};
use opencl3::memory::{CL_MEM_READ_WRITE, svm_alloc, svm_free};
use opencl3::{kernel, program};
use parking_lot::Mutex;

fn failed(cause: impl Display) -> Error {
    Error::Device(format!("OpenCL: {cause}"))
}

#[derive(Default)]
struct Loaded {
    programs: HashMap<Program, program::Program>,
    kernels: Vec<kernel::Kernel>,
}

struct Shared {
    context: Context,
    /// One queue serves all, and every command is waited for.
    queue: CommandQueue,
    loaded: Mutex<Loaded>,
}

#[derive(Clone)]
pub struct OpenCl(Arc<Shared>);

impl OpenCl {
    pub fn open() -> Result<Self> {
        let device = get_all_devices(CL_DEVICE_TYPE_CPU).unwrap_or_default().pop().map(Device::new);
        let device = device.ok_or(Error::Absent("no OpenCL CPU device; install pocl-opencl-icd".into()))?;
        let context = Context::from_device(&device).map_err(failed)?;
        let queue = CommandQueue::create_default_with_properties(&context, 0, 0).map_err(failed)?;
        Ok(Self(Arc::new(Shared { context, queue, loaded: Mutex::default() })))
    }
}

impl Driver for OpenCl {
    fn describe(&self) -> String {
        "OpenCL CPU device".into()
    }

    fn fault(&self) -> Option<Error> {
        None
    }

    fn allocate(&self, bytes: usize) -> Result<Address> {
        // SAFETY: the context is alive, and a CPU device's memory is the host's own.
        unsafe {
            let start = svm_alloc(self.0.context.get(), CL_MEM_READ_WRITE, bytes, 0).map_err(failed)?;
            // NaN, so that reading what no kernel wrote spoils the result.
            start.cast::<u8>().write_bytes(0xff, bytes);
            Ok(start as Address)
        }
    }

    unsafe fn free(&self, address: Address) {
        // SAFETY: the caller owns the allocation, and every command has completed.
        unsafe { svm_free(self.0.context.get(), address as *mut c_void) }.unwrap();
    }

    fn pin(&self, bytes: usize) -> Result<Pinned> {
        Ok(Box::new(vec![0xff; bytes]))
    }

    fn queue(&self) -> Result<Box<dyn Queue>> {
        Ok(Box::new(self.clone()))
    }

    fn kernel(&self, source: &Program, name: &str) -> Result<Kernel> {
        let Loaded { programs, kernels } = &mut *self.0.loaded.lock();
        if !programs.contains_key(source) {
            let text = source.source(Dialect::OpenCl);
            let built =
                program::Program::create_and_build_from_source(&self.0.context, &text, "-cl-std=CL1.2");
            programs.insert(source.clone(), built.map_err(failed)?);
        }
        kernels.push(kernel::Kernel::create(&programs[source], name).map_err(failed)?);
        Ok(Kernel { handle: kernels.len() - 1, threads: source.threads, resident_groups: 5 })
    }
}

impl Queue for OpenCl {
    unsafe fn upload(&self, to: Address, from: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the range, which is host memory on this device.
        unsafe { (to as *mut u8).copy_from_nonoverlapping(from.as_ptr(), from.len()) };
        Ok(())
    }

    unsafe fn download(&self, to: &mut [u8], from: Address) -> Result<()> {
        // SAFETY: as for `upload`.
        unsafe { to.as_mut_ptr().copy_from_nonoverlapping(from as *const u8, to.len()) };
        Ok(())
    }

    unsafe fn zero(&self, at: Address, bytes: usize) -> Result<()> {
        // SAFETY: as for `upload`.
        unsafe { (at as *mut u8).write_bytes(0, bytes) };
        Ok(())
    }

    unsafe fn launch(&self, launched: Kernel, groups: usize, args: &[Arg]) -> Result<()> {
        let kernel = &self.0.loaded.lock().kernels[launched.handle];
        assert_eq!(kernel.num_args().map_err(failed)? as usize, args.len());
        let (all, group) = (groups * launched.threads, launched.threads);
        // SAFETY: the caller matched the arguments, and both sizes outlive the call.
        unsafe {
            for (index, arg) in (0..).zip(args) {
                match *arg {
                    Arg::Pointer(address) => kernel.set_arg_svm_pointer(index, address as *const c_void),
                    Arg::Long(number) => kernel.set_arg(index, &(number as i64)),
                }
                .map_err(failed)?;
            }
            let event = self.0.queue.enqueue_nd_range_kernel(kernel.get(), 1, null(), &all, &group, &[]);
            event.and_then(|event| event.wait()).map_err(failed)
        }
    }

    fn finish(&self) -> Result<()> {
        Ok(())
    }
}
