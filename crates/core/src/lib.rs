//! What every backend shares: blocks of rows, the operations on them, and the contract to implement.

mod backend;
mod block;
mod chunk;
mod error;
mod layout;
mod memory;
mod op;

pub use backend::{Backend, Reducer, Shelve};
pub use block::{Block, Features};
pub use chunk::{Bytes, Chunk, Location, StoredBlock, footprint};
pub use error::{Error, Result, catch_panic};
pub use layout::{LINE, Layout, Precision, Regions, SLOT_BYTES};
pub use memory::{Account, Lease, Ledger, Meter, Usage, pages, zeroed};
pub use op::{LN_SMALLEST_PROBABILITY, Loss, MOMENTS, Op, Statistic, add_to};
