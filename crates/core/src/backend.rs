//! The backend contract: take rows in, keep them, and reduce them.

use std::sync::Arc;

use crate::{Account, Filled, Op, Result, Shape};

pub type PartitionId = u32;

pub trait Backend: Send + Sync {
    /// The device, in words.
    fn describe(&self) -> String;

    /// An empty store, which charges all that it allocates and moves to `account`.
    fn store(&self, account: Arc<Account>) -> Arc<dyn Store>;
}

/// The rows of one table that this process holds. Dropping it frees them.
pub trait Store: Send + Sync {
    fn writer(self: Arc<Self>, partition: PartitionId, shape: Shape) -> Result<Box<dyn Writer>>;

    /// Sums `op` over the rows of `partitions`, on at most `threads` host threads. The same
    /// arguments give the same bits, in whatever order the partitions were written.
    fn reduce(&self, partitions: &[PartitionId], op: &Op<'_>, threads: usize) -> Result<Vec<f64>>;
}

/// Writes one partition, a block at a time. The store sees nothing of it before `finish`.
pub trait Writer: Send {
    /// The staging slot, 8-byte aligned. Calls with the same size return the same memory, untouched,
    /// until `commit`.
    fn slot(&mut self, bytes: usize) -> Result<&mut [u8]>;

    /// Appends the block that lies in the slot.
    fn commit(&mut self, block: Filled) -> Result<()>;

    /// Publishes the partition. If another attempt at it finished first, that one stays.
    fn finish(self: Box<Self>) -> Result<()>;
}
