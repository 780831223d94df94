//! Device memory: coarse-grained shared virtual memory, in which kernels may follow stored addresses.
//!
//! Allocations are cut from slabs, because a launch must name every SVM allocation that it may reach,
//! and on an H200 each of them adds 1.1 µs to it.

use std::ffi::c_void;
use std::ptr::null;
use std::sync::Arc;

use cl3::command_queue::enqueue_svm_mem_fill;
use cl3::device::CL_DEVICE_GLOBAL_FREE_MEMORY_AMD;
use cl3::error_codes::CL_MEM_OBJECT_ALLOCATION_FAILURE;
use cl3::memory::{
    CL_MEM_READ_WRITE, CL_MEM_USE_HOST_PTR, create_buffer, release_mem_object, svm_alloc, svm_free,
};
use firesteel_core::{Error, Result};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::context::{Context, Object, as_shortage, describe_failure};
use super::heap::{ALIGNMENT, Heap};
use super::queue::await_event;
use crate::driver::{Address, Capacity};

/// This much also stays reserved when nothing uses it, so that scratch buffers come and go cheaply.
const SMALLEST_SLAB: usize = 32 << 20;
const LARGEST_SLAB: usize = 512 << 20;
const ALLOCATING: &str = "allocating device memory";

/// Held to make or free a slab. If the two overlap, NVIDIA's driver refuses that allocation and most later ones.
static DRIVER_HEAP: Mutex<()> = Mutex::new(());

pub struct Memory {
    context: Arc<Context>,
    heap: RwLock<Heap<Slab>>,
    /// Held while a slab is made, which must not hold up launches.
    growing: Mutex<()>,
}

impl Memory {
    pub fn new(context: Arc<Context>) -> Self {
        Self { context, heap: RwLock::new(Heap::new()), growing: Mutex::default() }
    }

    /// No slab goes away while this is held.
    pub fn heap(&self) -> RwLockReadGuard<'_, Heap<Slab>> {
        self.heap.read()
    }

    pub fn capacity(&self) -> Capacity {
        let total = self.context.traits.total_bytes;
        let outside_slabs = self.reported_free();
        let heap = self.heap();
        let outside_slabs = outside_slabs.unwrap_or(total.saturating_sub(heap.reserved()));
        Capacity { free: total.min(outside_slabs + heap.reserved() - heap.used()), total }
    }

    /// AMD's answer is in KiB, and starts with the sum over all free blocks.
    fn reported_free(&self) -> Option<usize> {
        let Context { device, traits, .. } = &*self.context;
        let answer =
            traits.reports_free_memory.then(|| device.get_data(CL_DEVICE_GLOBAL_FREE_MEMORY_AMD))?.ok()?;
        usize::from_ne_bytes(*answer.first_chunk()?).checked_mul(1024)
    }

    pub fn allocate(&self, bytes: usize) -> Result<Address> {
        let full = || describe_failure(ALLOCATING, CL_MEM_OBJECT_ALLOCATION_FAILURE);
        let bytes = bytes.max(1).checked_next_multiple_of(ALIGNMENT).ok_or_else(full)?;
        let take = || self.heap.write().take(bytes);
        if let Some(address) = take() {
            return Ok(address);
        }
        let _growing = self.growing.lock();
        if let Some(address) = take() {
            return Ok(address);
        }
        // Growing by a quarter bounds both the number of slabs and the unused part of the last.
        let generous = (self.heap().reserved() / 4).clamp(SMALLEST_SLAB, LARGEST_SLAB);
        let slab = match self.reserve(bytes * (generous / bytes).max(1)) {
            Err(Error::OutOfMemory(_)) => {
                self.trim(0);
                self.reserve(bytes)
            }
            outcome => outcome,
        }?;
        let start = slab.start.next_multiple_of(ALIGNMENT as u64);
        let range = start..start + (slab.bytes - ALIGNMENT) as u64;
        let mut heap = self.heap.write();
        heap.add(slab, range);
        heap.take(bytes).ok_or_else(full)
    }

    /// Some drivers promise more than the device has, and then page or fail in the middle of a kernel.
    fn reserve(&self, bytes: usize) -> Result<Slab> {
        let traits = &self.context.traits;
        let room = traits.total_bytes.saturating_sub(self.heap().reserved()).min(traits.largest_allocation);
        // OpenCL aligns to no more than its largest type, of 128 bytes.
        match bytes.checked_add(ALIGNMENT) {
            Some(bytes) if bytes <= room => Slab::new(self.context.clone(), bytes),
            _ => Err(Error::OutOfMemory(format!(
                "the GPU ran out of memory while allocating {bytes} bytes; it has room for {room} in one piece"
            ))),
        }
    }

    pub fn free(&self, address: Address) {
        self.context.finish_all();
        self.heap.write().give_back(address);
        self.trim(SMALLEST_SLAB);
    }

    fn trim(&self, spare: usize) {
        let unused = self.heap.write().trim(spare);
        // Outside the lock, since dropping a slab waits for the device.
        drop(unused);
    }
}

/// One allocation of the driver's.
pub struct Slab {
    context: Arc<Context>,
    pub start: Address,
    bytes: usize,
    buffer: Mutex<Option<Object>>,
}

impl Slab {
    fn new(context: Arc<Context>, bytes: usize) -> Result<Self> {
        let alone = DRIVER_HEAP.lock();
        // SAFETY: the context is alive, and the memory is only ever used through its address.
        let start = unsafe { svm_alloc(context.raw(), CL_MEM_READ_WRITE, bytes, 0) };
        drop(alone);
        // `clSVMAlloc` gives no reason.
        let start = context.check(ALLOCATING, start.map_err(|_| CL_MEM_OBJECT_ALLOCATION_FAILURE))?;
        let slab = Self { context, start: start as Address, bytes, buffer: Mutex::default() };
        // A driver may put off the allocation until its first use. Here the caller can still make room.
        // SAFETY: the byte is the slab's own, the pattern is copied, and the event is new.
        let touched = unsafe {
            enqueue_svm_mem_fill(slab.context.chores.raw(), start, [0u8].as_ptr().cast(), 1, 1, 0, null())
                .and_then(|event| await_event(event))
        };
        slab.context.check("first using device memory", touched.map_err(as_shortage))?;
        Ok(slab)
    }

    /// The slab as a `cl_mem` on the same storage. There is only one, as overlapping buffers are undefined.
    pub fn as_buffer(&self) -> Result<*mut c_void> {
        let mut buffer = self.buffer.lock();
        if let Some(buffer) = &*buffer {
            return Ok(buffer.raw());
        }
        let flags = CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR;
        // SAFETY: the range is one whole SVM allocation, which outlives the new buffer.
        let created = unsafe {
            create_buffer(self.context.raw(), flags, self.bytes, self.start as *mut c_void)
                .map(|handle| Object::new(handle, release_mem_object))
        };
        Ok(buffer.insert(self.context.check("wrapping device memory", created.map_err(as_shortage))?).raw())
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        // `clSVMFree` does not wait, and every launch so far has named this slab.
        self.context.finish_all();
        self.buffer.get_mut().take();
        let _alone = DRIVER_HEAP.lock();
        // SAFETY: the allocation is ours, its commands are complete, and no later launch names it.
        let _ = unsafe { svm_free(self.context.raw(), self.start as *mut c_void) };
    }
}
