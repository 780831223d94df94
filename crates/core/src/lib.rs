//! What every backend shares: blocks of rows, the operations on them, and the contract to implement.

mod backend;
mod block;
mod error;
mod layout;
mod memory;
mod op;
mod partitions;

pub use backend::{Backend, PartitionId, Store, Writer};
pub use block::{Block, Features, Shape};
pub use error::{Error, Result, catch_panic};
pub use layout::{Filled, Layout, Regions, SLOT_BYTES};
pub use memory::{Account, Lease, Ledger, Usage, zeroed};
pub use op::{LN_SMALLEST_PROBABILITY, Loss, MOMENTS, Op, Statistic};
pub use partitions::Partitions;
