//! Streams blocks to the device through two pinned slots: one fills while the other is copied.
#![allow(unsafe_code)]

use std::sync::Arc;

use firesteel_core::{Error, Features, Filled, PartitionId, Result, Shape, Writer, zeroed};

use crate::device::Slot;
use crate::store::{DeviceBlock, DeviceStore};

pub struct DeviceWriter {
    filling: Option<Slot>,
    copying: Option<Slot>,
    ranker: Ranker,
    store: Arc<DeviceStore>,
    partition: PartitionId,
    shape: Shape,
    blocks: Vec<DeviceBlock>,
}

impl DeviceWriter {
    pub fn new(store: Arc<DeviceStore>, partition: PartitionId, shape: Shape) -> Self {
        Self {
            filling: None,
            copying: None,
            ranker: Ranker::default(),
            store,
            partition,
            shape,
            blocks: Vec::new(),
        }
    }

    fn return_slots(&mut self) -> Result<()> {
        let slots = [self.filling.take(), self.copying.take()].into_iter().flatten();
        let outcomes: Vec<_> = slots.map(|slot| self.store.memory.device.return_slot(slot)).collect();
        outcomes.into_iter().collect()
    }
}

impl Writer for DeviceWriter {
    fn slot(&mut self, bytes: usize) -> Result<&mut [u8]> {
        let device = &self.store.memory.device;
        let slot = match self.filling.take() {
            Some(slot) if slot.bytes.len() >= bytes => slot,
            too_small => {
                too_small.map(|slot| device.return_slot(slot)).transpose()?;
                device.take_slot(bytes)?
            }
        };
        Ok(&mut self.filling.insert(slot).bytes[..bytes])
    }

    fn commit(&mut self, block: Filled) -> Result<()> {
        let slot = self.filling.as_ref().ok_or_else(|| Error::Misuse("a commit without a slot".into()))?;
        // The previous block's copies end here, so its slot and its ranks are free again.
        self.copying.as_ref().map(|previous| previous.queue.finish()).transpose()?;
        let ranks: &[u8] = match block.view(&slot.bytes).features {
            Features::Dense(_) => &[],
            Features::Sparse { indices, .. } => {
                bytemuck::cast_slice(self.ranker.rank(indices, self.shape.cols)?)
            }
        };
        let layout = *block.used();
        let stored = DeviceBlock { layout, address: self.store.reserve(layout.bytes() + ranks.len())? };
        let arrays = block.moves().map(|(from, to)| (stored.at(to), &slot.bytes[from]));
        for (to, from) in
            [(stored.ranks(), ranks)].into_iter().chain(arrays).filter(|(_, from)| !from.is_empty())
        {
            // SAFETY: `reserve` made room for the packed block and its ranks. Neither source changes
            // before this queue has finished: the next commit, `finish` and `drop` all wait for it.
            unsafe { slot.queue.upload(to, from) }?;
            self.store.memory.account.count_upload(from.len());
        }
        self.blocks.push(stored);
        std::mem::swap(&mut self.filling, &mut self.copying);
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.return_slots()?;
        self.store.partitions.publish(self.partition, self.shape, std::mem::take(&mut self.blocks));
        Ok(())
    }
}

impl Drop for DeviceWriter {
    fn drop(&mut self) {
        // An abandoned partition's errors concern no one; the driver remembers a fault.
        let _ = self.return_slots();
    }
}

/// An entry's rank is the number of earlier entries of its column in its block. With it, the device
/// orders the entries by column without sorting. A block has fewer than 2¹⁶ rows, so a rank fits 16 bits.
#[derive(Default)]
struct Ranker {
    counts: Vec<u16>,
    ranks: Vec<u16>,
}

impl Ranker {
    fn rank(&mut self, indices: &[u32], cols: usize) -> Result<&[u16]> {
        if self.counts.is_empty() {
            self.counts = zeroed(cols)?;
        }
        if self.ranks.len() < indices.len() {
            self.ranks = zeroed(indices.len())?;
        }
        for (rank, &col) in self.ranks.iter_mut().zip(indices) {
            *rank = self.counts[col as usize];
            self.counts[col as usize] += 1;
        }
        for &col in indices {
            self.counts[col as usize] = 0;
        }
        Ok(&self.ranks[..indices.len()])
    }
}
