//! Rows in host memory.

use std::sync::Arc;

use firesteel_core::{
    Account, Block, Filled, Layout, Lease, Op, PartitionId, Partitions, Result, SLOT_BYTES, Shape, Store,
    Writer,
};
use memmap2::MmapMut;
use pulp::Arch;

use crate::pages::pages;
use crate::strands::Pools;

pub struct HostBlock {
    filled: Filled,
    bytes: MmapMut,
    _lease: Lease,
}

impl HostBlock {
    pub fn layout(&self) -> &Layout {
        self.filled.used()
    }

    pub fn view(&self) -> Block<'_> {
        self.filled.view(&self.bytes)
    }

    pub fn padded_values(&self) -> &[f64] {
        self.filled.padded_values(&self.bytes)
    }
}

pub struct HostStore {
    arch: Arch,
    pools: Arc<Pools>,
    account: Arc<Account>,
    partitions: Partitions<HostBlock>,
}

impl HostStore {
    pub fn new(arch: Arch, pools: Arc<Pools>, account: Arc<Account>) -> Self {
        Self { arch, pools, account, partitions: Partitions::default() }
    }
}

impl Store for HostStore {
    fn writer(self: Arc<Self>, partition: PartitionId, shape: Shape) -> Result<Box<dyn Writer>> {
        Ok(Box::new(HostWriter {
            store: self,
            partition,
            shape,
            slot: pages(SLOT_BYTES)?,
            blocks: Vec::new(),
        }))
    }

    fn reduce(&self, partitions: &[PartitionId], op: &Op<'_>, threads: usize) -> Result<Vec<f64>> {
        let partitions = self.partitions.select(partitions, op)?;
        let blocks: Vec<&HostBlock> = partitions.iter().flat_map(|blocks| blocks.iter()).collect();
        let start = std::time::Instant::now();
        let result = self.pools.reduce(self.arch, &blocks, op, threads, &self.account);
        self.account.count_kernels(start.elapsed());
        result
    }
}

struct HostWriter {
    store: Arc<HostStore>,
    partition: PartitionId,
    shape: Shape,
    slot: MmapMut,
    blocks: Vec<HostBlock>,
}

impl Writer for HostWriter {
    fn slot(&mut self, bytes: usize) -> Result<&mut [u8]> {
        if bytes > self.slot.len() {
            self.slot = pages(bytes)?;
        }
        Ok(&mut self.slot[..bytes])
    }

    fn commit(&mut self, block: Filled) -> Result<()> {
        // A block that nearly fills a slot gets a whole huge page: one fault instead of 512.
        let size = block.used().bytes();
        let size = if size >= SLOT_BYTES / 16 * 15 { size.max(SLOT_BYTES) } else { size };
        let lease = self.store.account.lease(size)?;
        let mut bytes = pages(size)?;
        for (from, to) in block.moves() {
            bytes[to..to + from.len()].copy_from_slice(&self.slot[from]);
        }
        self.blocks.push(HostBlock { filled: block.packed(), bytes, _lease: lease });
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.store.partitions.publish(self.partition, self.shape, self.blocks);
        Ok(())
    }
}
