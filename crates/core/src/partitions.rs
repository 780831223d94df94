use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Error, Op, PartitionId, Result, Shape};

type Partition<B> = (Shape, Arc<[B]>);

/// A store's finished partitions, each a list of the backend's own blocks.
pub struct Partitions<B>(Mutex<HashMap<PartitionId, Partition<B>>>);

impl<B> Default for Partitions<B> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<B> Partitions<B> {
    /// Adds a partition, unless another attempt at it came first.
    pub fn publish(&self, id: PartitionId, shape: Shape, blocks: Vec<B>) {
        self.0.lock().entry(id).or_insert_with(|| (shape, blocks.into()));
    }

    /// The blocks of `ids`, once it is certain that `op` fits them.
    pub fn select(&self, ids: &[PartitionId], op: &Op<'_>) -> Result<Vec<Arc<[B]>>> {
        let held = self.0.lock();
        let blocks_of = |id| match held.get(id) {
            None => Err(Error::Misuse(format!("partition {id} is not in this engine"))),
            Some((shape, _)) if shape.cols != op.cols => {
                Err(Error::Misuse(format!("an operation on {} columns met rows of {}", op.cols, shape.cols)))
            }
            Some((_, blocks)) => Ok(blocks.clone()),
        };
        ids.iter().map(blocks_of).collect()
    }
}
