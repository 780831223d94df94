//! Rows in device memory.

use std::collections::HashMap;
use std::sync::Arc;

use firesteel_core::{Layout, Op, PartitionId, Partitions, Result, Shape, Store, Writer};
use parking_lot::Mutex;

use crate::device::{Buffer, Memory};
use crate::driver::Address;
use crate::passes::Plan;
use crate::writer::DeviceWriter;

/// A packed block at `address`. A sparse one is followed by its entries' ranks (see `writer`).
#[derive(Clone, Copy, Debug)]
pub struct DeviceBlock {
    pub layout: Layout,
    pub address: Address,
}

impl DeviceBlock {
    pub fn at(&self, offset: usize) -> Address {
        self.address + offset as u64
    }

    pub fn ranks(&self) -> Address {
        self.at(self.layout.bytes())
    }
}

/// Blocks are cut from slabs, since an allocation costs far more than a block's copy.
#[derive(Default)]
struct Slabs {
    slabs: Vec<Buffer>,
    total: usize,
    used_of_last: usize,
}

type SharedPlan = Arc<Mutex<Option<Plan>>>;

pub struct DeviceStore {
    pub memory: Memory,
    pub partitions: Partitions<DeviceBlock>,
    plans: Mutex<HashMap<Vec<PartitionId>, SharedPlan>>,
    slabs: Mutex<Slabs>,
}

impl DeviceStore {
    pub fn new(memory: Memory) -> Self {
        Self { memory, partitions: Partitions::default(), plans: Mutex::default(), slabs: Mutex::default() }
    }

    /// Device memory that lasts as long as the store.
    pub fn reserve(&self, bytes: usize) -> Result<Address> {
        let bytes = bytes.next_multiple_of(256);
        let mut slabs = self.slabs.lock();
        if slabs.slabs.last().is_none_or(|last| slabs.used_of_last + bytes > last.bytes()) {
            // Each slab adds a thirty-second, which bounds the unused end, in whole blocks of this size.
            let size = (slabs.total / 32 / bytes).max(1) * bytes;
            slabs.slabs.push(self.memory.buffer::<u8>(size)?);
            slabs.total += size;
            slabs.used_of_last = 0;
        }
        let address = slabs.slabs[slabs.slabs.len() - 1].address() + slabs.used_of_last as u64;
        slabs.used_of_last += bytes;
        Ok(address)
    }
}

impl Store for DeviceStore {
    fn writer(self: Arc<Self>, partition: PartitionId, shape: Shape) -> Result<Box<dyn Writer>> {
        Ok(Box::new(DeviceWriter::new(self, partition, shape)))
    }

    fn reduce(&self, partitions: &[PartitionId], op: &Op<'_>, _threads: usize) -> Result<Vec<f64>> {
        let blocks = self.partitions.select(partitions, op)?;
        let shared = self.plans.lock().entry(partitions.to_vec()).or_default().clone();
        match &mut *shared.lock() {
            Some(plan) => plan.reduce(op),
            unplanned => unplanned.insert(Plan::new(&self.memory, &blocks.concat())?).reduce(op),
        }
    }
}
