//! Stored bytes, which move between the device, the host and the disk.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Layout, Result};

/// The room that a chunk takes beside others.
pub fn footprint(bytes: usize) -> usize {
    bytes.next_multiple_of(256)
}

/// Addresses are aligned to `LINE` bytes or more.
#[derive(Clone, Copy, Debug)]
pub enum Location<'a> {
    Device(u64),
    /// A device copies from `pinned` memory at full speed, and beside the host. The number is the same
    /// for all bytes of one allocation.
    Host {
        bytes: &'a [u8],
        pinned: Option<usize>,
    },
    Disk,
}

/// Immutable bytes in one place, which they keep allocated.
pub trait Bytes: Send + Sync {
    fn size(&self) -> usize;

    fn location(&self) -> Location<'_>;

    /// Fills `to` with the bytes from `at` on.
    fn read(&self, at: usize, to: &mut [u8]) -> Result<()>;
}

/// The same bytes, wherever they are now.
pub struct Chunk(Mutex<Arc<dyn Bytes>>);

impl Chunk {
    pub fn new(home: Arc<dyn Bytes>) -> Arc<Self> {
        Arc::new(Self(Mutex::new(home)))
    }

    pub fn home(&self) -> Arc<dyn Bytes> {
        self.0.lock().clone()
    }

    pub fn move_to(&self, copy: Arc<dyn Bytes>) {
        *self.0.lock() = copy;
    }
}

/// Consecutive rows whose offsets and indices have been checked. Kernels trust them.
#[derive(Clone)]
pub struct StoredBlock {
    pub layout: Layout,
    /// The rows that come before these in the pass, on all backends.
    pub place: usize,
    /// How many of the labels, weights and baselines there are.
    pub target_columns: usize,
    pub features: Arc<Chunk>,
    /// Those columns in turn, with one double per row.
    pub targets: Arc<Chunk>,
}

impl StoredBlock {
    pub fn target_bytes(&self) -> usize {
        8 * self.layout.rows * self.target_columns
    }

    pub fn bytes(&self) -> usize {
        self.layout.bytes() + self.target_bytes()
    }
}
