//! Kernel objects, which all of a driver's queues share.

use std::ffi::{CString, c_void};
use std::ptr::null;
use std::sync::Arc;

use cl3::command_queue::enqueue_nd_range_kernel;
use cl3::error_codes::CL_INVALID_KERNEL_NAME;
use cl3::kernel::{
    CL_KERNEL_EXEC_INFO_SVM_PTRS, CL_KERNEL_LOCAL_MEM_SIZE, CL_KERNEL_WORK_GROUP_SIZE, create_kernel,
    get_kernel_work_group_info, release_kernel, set_kernel_arg, set_kernel_arg_svm_pointer,
    set_kernel_exec_info,
};
use cl3::types::cl_event;
use firesteel_core::{Error, Result};
use parking_lot::{Mutex, RwLock};

use super::build::build;
use super::context::{Context, Object, Outcome, as_shortage};
use super::heap::Heap;
use super::memory::Slab;
use super::{occupancy, signals};
use crate::cache::{KernelCache, LoadedKernels};
use crate::driver::{Arg, Kernel};
use crate::program::Program;

pub struct Kernels {
    /// By `Kernel::handle`. Arguments are part of a kernel object, so it is locked from setting to enqueuing.
    entries: RwLock<Vec<Arc<Mutex<Entry>>>>,
    loaded: LoadedKernels<Object>,
    cache: KernelCache,
    context: Arc<Context>,
}

impl Kernels {
    pub fn new(context: Arc<Context>) -> Self {
        Self {
            entries: RwLock::default(),
            loaded: LoadedKernels::default(),
            cache: KernelCache::of_user(),
            context,
        }
    }

    pub fn get(&self, program: &Program, name: &str) -> Result<Kernel> {
        let load = || signals::shielded(|| build(&self.context, &self.cache, program));
        self.loaded.get(program, name, load, |built| self.create(built, program, name))
    }

    pub fn entry(&self, kernel: Kernel) -> Result<Arc<Mutex<Entry>>> {
        let entry = self.entries.read().get(kernel.handle).cloned();
        entry.ok_or_else(|| Error::Misuse("a kernel was launched on another driver than its own".into()))
    }

    fn create(&self, built: &Object, program: &Program, name: &str) -> Result<Kernel> {
        let (context, traits, threads) = (&self.context, &self.context.traits, program.threads);
        let unknown = || Error::Misuse(format!("{} has no kernel named {name:?}", program.file));
        let handle = match create_kernel(built.raw(), &CString::new(name).map_err(|_| unknown())?) {
            Err(CL_INVALID_KERNEL_NAME) => return Err(unknown()),
            created => context.check("finding a kernel", created.map_err(as_shortage))?,
        };
        // SAFETY: the kernel is new.
        let object = unsafe { Object::new(handle, release_kernel) };
        let ask = |what| {
            context.check("finding a kernel", get_kernel_work_group_info(handle, context.device.id(), what))
        };
        let local_bytes = ask(CL_KERNEL_LOCAL_MEM_SIZE)?.to_ulong() as usize;
        let most_threads = ask(CL_KERNEL_WORK_GROUP_SIZE)?.to_size();
        if threads > most_threads || local_bytes > traits.local_bytes {
            return Err(Error::Unsupported(format!(
                "the kernel {name} needs groups of {threads} threads and {local_bytes} bytes of local \
                 memory; {} gives it {most_threads} and {}",
                traits.name, traits.local_bytes
            )));
        }
        let resident_groups = occupancy::resident_groups(traits, program, local_bytes);
        let mut entries = self.entries.write();
        entries.push(Arc::new(Mutex::new(Entry { object, threads, heap_version: None })));
        Ok(Kernel { handle: entries.len() - 1, threads, resident_groups })
    }
}

pub struct Entry {
    object: Object,
    threads: usize,
    /// That of the slabs which the kernel object was last told of.
    heap_version: Option<u64>,
}

impl Entry {
    /// # Safety
    /// `args` match the kernel's parameters, and the queue and the heap are of its context.
    pub unsafe fn enqueue(
        &mut self,
        queue: &Object,
        heap: &Heap<Slab>,
        groups: usize,
        args: &[Arg],
    ) -> Outcome<cl_event> {
        let kernel = self.object.raw();
        // Kernels follow addresses in tables, and OpenCL must be told of all memory that is reached that way.
        if self.heap_version != Some(heap.version()) && heap.reserved() > 0 {
            let starts: Vec<_> = heap.slabs().map(|slab| slab.start as usize).collect();
            let (bytes, list) = (size_of_val(&*starts), starts.as_ptr().cast());
            // SAFETY: the list has `bytes` bytes of live SVM pointers, and is copied.
            unsafe { set_kernel_exec_info(kernel, CL_KERNEL_EXEC_INFO_SVM_PTRS, bytes, list) }?;
            self.heap_version = Some(heap.version());
        }
        // SAFETY: the caller matched the arguments, and every call copies what it is given.
        unsafe {
            for (index, arg) in (0..).zip(args) {
                match *arg {
                    Arg::Pointer(address) => {
                        set_kernel_arg_svm_pointer(kernel, index, address as *const c_void)
                    }
                    Arg::Long(number) => {
                        set_kernel_arg(kernel, index, 8, (number as u64).to_ne_bytes().as_ptr().cast())
                    }
                }?;
            }
            enqueue_nd_range_kernel(
                queue.raw(),
                kernel,
                1,
                null(),
                &(groups * self.threads),
                &self.threads,
                0,
                null(),
            )
        }
    }
}
