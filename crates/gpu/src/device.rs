//! Owning, accounted wrappers over a driver.
#![allow(unsafe_code)]

use std::sync::Arc;

use bytemuck::Pod;
use firesteel_core::{Account, Error, Lease, Result, SLOT_BYTES, zeroed};
use parking_lot::Mutex;

use crate::driver::{Address, Arg, Driver, Kernel, Pinned, Queue};
use crate::program::Program;

pub struct Device {
    /// Idle staging slots. Pinning is slow, so they serve fit after fit. Dropped before the driver.
    ring: Mutex<Vec<Slot>>,
    driver: Box<dyn Driver>,
}

impl Device {
    pub fn new(driver: Box<dyn Driver>) -> Arc<Self> {
        Arc::new(Self { ring: Mutex::default(), driver })
    }

    pub fn driver(&self) -> &dyn Driver {
        &*self.driver
    }

    pub fn take_slot(&self, bytes: usize) -> Result<Slot> {
        let idle = if bytes <= SLOT_BYTES { self.ring.lock().pop() } else { None };
        let fresh =
            || Ok(Slot { queue: self.driver.queue()?, bytes: self.driver.pin(bytes.max(SLOT_BYTES))? });
        idle.map_or_else(fresh, Ok)
    }

    /// Waits for the slot's copies. One made for an oversized row is not kept.
    pub fn return_slot(&self, slot: Slot) -> Result<()> {
        slot.queue.finish()?;
        if slot.bytes.len() == SLOT_BYTES {
            self.ring.lock().push(slot);
        }
        Ok(())
    }
}

/// Pinned memory with a queue of its own, so that each slot's copy is awaited alone.
pub struct Slot {
    pub queue: Box<dyn Queue>,
    pub bytes: Pinned,
}

/// A device, as one table uses it.
#[derive(Clone)]
pub struct Memory {
    pub device: Arc<Device>,
    pub account: Arc<Account>,
}

impl Memory {
    pub fn new(device: Arc<Device>, account: Arc<Account>) -> Self {
        Self { device, account }
    }

    /// Room for `len` items, not initialised.
    pub fn buffer<T>(&self, len: usize) -> Result<Buffer> {
        let bytes = len * size_of::<T>();
        let lease = self.account.lease(bytes)?;
        let address = self.device.driver.allocate(bytes.max(1))?;
        Ok(Buffer { device: self.device.clone(), address, bytes, _lease: lease })
    }

    pub fn kernel(&self, program: &Program, name: &str) -> Result<Kernel> {
        self.device.driver.kernel(program, name)
    }
}

pub struct Buffer {
    device: Arc<Device>,
    address: Address,
    bytes: usize,
    _lease: Lease,
}

impl Buffer {
    pub fn address(&self) -> Address {
        self.address
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn arg(&self) -> Arg {
        Arg::Pointer(self.address)
    }

    /// The buffer from its `index`-th double on.
    pub fn arg_from(&self, index: usize) -> Arg {
        Arg::Pointer(self.address + 8 * index as u64)
    }

    fn check_room(&self, bytes: usize) -> Result<()> {
        if bytes <= self.bytes {
            return Ok(());
        }
        Err(Error::Misuse(format!("a copy of {bytes} bytes meets a buffer of {}", self.bytes)))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the address is this buffer's own, and no command can name it after this.
        unsafe { self.device.driver.free(self.address) }
    }
}

/// A queue whose copies are bounds-checked, counted, and complete when they return.
pub struct Stream {
    queue: Box<dyn Queue>,
    pub memory: Memory,
}

impl Stream {
    pub fn new(memory: &Memory) -> Result<Self> {
        Ok(Self { queue: memory.device.driver.queue()?, memory: memory.clone() })
    }

    pub fn write<T: Pod>(&self, to: &Buffer, from: &[T]) -> Result<()> {
        let from: &[u8] = bytemuck::cast_slice(from);
        to.check_room(from.len())?;
        self.memory.account.count_upload(from.len());
        if !from.is_empty() {
            // SAFETY: the buffer has room, and `from` is borrowed until the queue has finished.
            unsafe { self.queue.upload(to.address, from) }?;
        }
        self.finish()
    }

    pub fn buffer_of<T: Pod>(&self, items: &[T]) -> Result<Buffer> {
        let buffer = self.memory.buffer::<T>(items.len())?;
        self.write(&buffer, items)?;
        Ok(buffer)
    }

    pub fn read<T: Pod>(&self, from: &Buffer) -> Result<Vec<T>> {
        let mut items = zeroed::<T>(from.bytes / size_of::<T>())?;
        self.memory.account.count_download(from.bytes);
        // SAFETY: `items` is no longer than the buffer, and lives until the queue has finished.
        unsafe { self.queue.download(bytemuck::cast_slice_mut(&mut items), from.address) }?;
        self.finish()?;
        Ok(items)
    }

    pub fn zero(&self, buffer: &Buffer) -> Result<()> {
        // SAFETY: the range is the buffer's own, and freeing it waits for the queue.
        unsafe { self.queue.zero(buffer.address, buffer.bytes) }
    }

    /// # Safety
    /// `args` match the kernel's parameters, and each buffer is as large as the kernel's comment asks.
    pub unsafe fn launch(&self, kernel: Kernel, groups: usize, args: &[Arg]) -> Result<()> {
        if groups > i32::MAX as usize {
            return Err(Error::Unsupported(format!("a kernel would need {groups} groups of threads")));
        }
        // SAFETY: the caller vouches for the arguments, and freeing a buffer waits for the queue.
        if groups > 0 { unsafe { self.queue.launch(kernel, groups, args) } } else { Ok(()) }
    }

    pub fn finish(&self) -> Result<()> {
        self.queue.finish()
    }
}
