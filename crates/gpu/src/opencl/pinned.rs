//! Page-locked host memory, which drivers give as a mapped buffer that they allocated on the host.

use std::ffi::c_void;
use std::ops::{Deref, DerefMut};
use std::ptr::{null, null_mut};
use std::sync::Arc;

use cl3::command_queue::{enqueue_map_buffer, enqueue_unmap_mem_object};
use cl3::memory::{
    CL_MAP_READ, CL_MAP_WRITE, CL_MEM_ALLOC_HOST_PTR, CL_MEM_READ_WRITE, create_buffer, release_mem_object,
};
use cl3::types::CL_BLOCKING;
use firesteel_core::Result;

use super::context::{Context, Object, as_shortage};
use super::queue::await_event;

pub struct MappedBytes {
    buffer: Object,
    context: Arc<Context>,
    address: usize,
    len: usize,
}

impl MappedBytes {
    pub fn new(context: Arc<Context>, len: usize) -> Result<Self> {
        let (flags, access) = (CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, CL_MAP_READ | CL_MAP_WRITE);
        let (queue, size, mut start) = (context.chores.raw(), len.max(1), null_mut());
        // SAFETY: the buffer and the event are new. The mapping has `len` bytes, which are initialised
        // before any slice is made.
        let mapped = unsafe {
            create_buffer(context.raw(), flags, size, null_mut()).and_then(|handle| {
                let buffer = Object::new(handle, release_mem_object);
                await_event(enqueue_map_buffer(
                    queue,
                    handle,
                    CL_BLOCKING,
                    access,
                    0,
                    size,
                    &mut start,
                    0,
                    null(),
                )?)?;
                start.cast::<u8>().write_bytes(0, len);
                Ok(buffer)
            })
        };
        let buffer = context.check("pinning host memory", mapped.map_err(as_shortage))?;
        Ok(Self { buffer, context, address: start as usize, len })
    }
}

impl Deref for MappedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: `self` owns `len` initialised bytes at `address`.
        unsafe { std::slice::from_raw_parts(self.address as *const u8, self.len) }
    }
}

impl DerefMut for MappedBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and `self` is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(self.address as *mut u8, self.len) }
    }
}

impl Drop for MappedBytes {
    fn drop(&mut self) {
        let (queue, start) = (self.context.chores.raw(), self.address as *mut c_void);
        // SAFETY: the mapping is ours, no slice of it outlives `self`, and the event is new.
        let _ = unsafe {
            enqueue_unmap_mem_object(queue, self.buffer.raw(), start, 0, null())
                .and_then(|event| await_event(event))
        };
    }
}
