//! The chunks of one column that belong to one station, in all three tiers.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::thread::{self, ThreadId};

use firesteel_core::{Account, Bytes, Chunk, Error, Location, Meter, Result, SLOT_BYTES, footprint, pages};
use parking_lot::Mutex;

use super::extent::{Extent, Remainder, Slab};
use super::{Allowance, Tier};
use crate::station::{Staging, Station};

/// OpenCL promises no larger allocation.
const LARGEST_SLAB: usize = 128 << 20;
/// The chunks in a pinned slab, which go to a device as one copy. A longer one is no faster.
const RUN_CHUNKS: usize = 8;
const FILE_BYTES: usize = 256 << 20;
/// A card's free memory is looked at whenever a ledger grows past a multiple of this.
const WATCH_STEP: usize = 64 << 20;

type RackId = (Tier, Option<ThreadId>);

#[derive(Default)]
struct Rack {
    open: Remainder,
    bytes: usize,
}

pub struct Shelf {
    pub station: Arc<Station>,
    /// The column's.
    meter: Arc<Meter>,
    /// By tier. Pinned memory has one for each writer, so that a partition's blocks are neighbours there.
    racks: Mutex<HashMap<RackId, Arc<Mutex<Rack>>>>,
    chunks: Mutex<Vec<Weak<Chunk>>>,
}

impl Shelf {
    pub fn new(station: Arc<Station>, meter: Arc<Meter>) -> Self {
        Self { station, meter, racks: Default::default(), chunks: Mutex::default() }
    }

    /// `OutOfMemory` if the tier is full.
    pub fn reserve(&self, tier: Tier, size: usize, allowance: &Allowance) -> Result<Extent> {
        let account = Account { meter: self.meter.clone(), ..allowance.for_rows(tier) };
        let writer = (tier == Tier::Host && self.station.device.is_some()).then(|| thread::current().id());
        let rack = self.racks.lock().entry((tier, writer)).or_default().clone();
        let mut rack = rack.lock();
        let extent = match rack.open.cut(size) {
            Some(extent) => extent,
            None => {
                let growth = match writer {
                    Some(_) => (RUN_CHUNKS * footprint(size)).min(account.budget / 64),
                    None => rack.bytes / 32,
                };
                let bytes = slab_bytes(tier, footprint(size), growth, &account);
                let slab = self.allocate(tier, bytes, &account, allowance)?;
                rack.bytes += bytes;
                rack.open = slab.remainder();
                rack.open.cut(size).expect("a slab has room for the chunk that it is made for")
            }
        };
        if tier == Tier::Disk {
            extent.charge_disk(allowance.account(tier).lease(size)?);
        }
        Ok(extent)
    }

    /// In the fastest tier, from the part of the budget that is left for work. It belongs to no chunk.
    pub fn loose(&self, size: usize, allowance: &Allowance) -> Result<Extent> {
        let slab =
            self.allocate(allowance.top(), footprint(size), &allowance.account(allowance.top()), allowance)?;
        Ok(slab.remainder().cut(size).expect("the slab is made for it"))
    }

    fn allocate(&self, tier: Tier, bytes: usize, account: &Account, allowance: &Allowance) -> Result<Slab> {
        match (tier, &self.station.device) {
            (Tier::Device, Some(device)) => {
                let held = account.ledger.held();
                let is_due = held / WATCH_STEP != (held + bytes) / WATCH_STEP && bytes <= account.room();
                if allowance.minds_others && is_due && !device.can_spare(bytes)? {
                    return Err(Error::OutOfMemory("others have filled the GPU".into()));
                }
                device.gpu.allocate(account, bytes).map(Slab::of_device)
            }
            (Tier::Disk, _) => match &*allowance.folders {
                Ok(folders) => Slab::of_disk(folders[fastrand::usize(..folders.len())].clone(), bytes),
                Err(reason) => Err(Error::OutOfMemory(format!(
                    "the rows are larger than the memory budgets, and {reason}; raise spark.firesteel.memory.host"
                ))),
            },
            (_, device) => {
                let lease = account.lease(bytes)?;
                match device.as_ref().map(|device| device.gpu.driver().pin(bytes)) {
                    Some(Ok(pinned)) => Ok(Slab::of_host(pinned, true, lease)),
                    None | Some(Err(Error::OutOfMemory(_))) => {
                        Ok(Slab::of_host(Box::new(pages(bytes)?), false, lease))
                    }
                    Some(Err(fault)) => Err(fault),
                }
            }
        }
    }

    /// In the first of `tiers` that has room.
    pub fn reserve_in(&self, tiers: &[Tier], size: usize, allowance: &Allowance) -> Result<Extent> {
        match self.reserve(tiers[0], size, allowance) {
            Err(Error::OutOfMemory(_)) if tiers.len() > 1 => self.reserve_in(&tiers[1..], size, allowance),
            outcome => outcome,
        }
    }

    /// From now on the chunk may be moved, so its bytes must have arrived.
    pub fn track(&self, chunk: &Arc<Chunk>) {
        let mut chunks = self.chunks.lock();
        if chunks.len() == chunks.capacity() {
            chunks.retain(|chunk| chunk.strong_count() > 0);
        }
        chunks.push(Arc::downgrade(chunk));
    }

    /// Slab by slab.
    pub fn chunks_in(&self, tier: Tier) -> Vec<Arc<Chunk>> {
        let mut chunks: Vec<_> = self.chunks.lock().iter().filter_map(Weak::upgrade).collect();
        chunks.retain(|chunk| Tier::of(&*chunk.home()) == tier);
        chunks.sort_by_cached_key(|chunk| match chunk.home().location() {
            Location::Device(address) => address,
            Location::Host { bytes, .. } => bytes.as_ptr().addr() as u64,
            Location::Disk => 0,
        });
        chunks
    }

    pub fn mover<'a>(&'a self, allowance: &'a Allowance) -> Mover<'a> {
        Mover { allowance, station: &self.station, staging: None }
    }
}

/// About `growth`, which bounds the unused end. In whole chunks of this size.
fn slab_bytes(tier: Tier, chunk: usize, growth: usize, account: &Account) -> usize {
    if tier == Tier::Disk {
        return FILE_BYTES.max(chunk);
    }
    let least = if growth == 0 { 0 } else { (16 * chunk).min(64 << 10) };
    let wanted = growth.max(least).min(LARGEST_SLAB).min(account.budget / 16).min(account.room());
    let bytes = (wanted / chunk).max(1) * chunk;
    // Whole huge pages take one fault instead of 512.
    let whole = bytes.next_multiple_of(SLOT_BYTES);
    if tier == Tier::Host && whole - bytes <= bytes / 6 { whole } else { bytes }
}

pub struct Mover<'a> {
    allowance: &'a Allowance,
    station: &'a Station,
    staging: Option<Staging>,
}

impl Mover<'_> {
    /// The copy is complete when this returns. `from` may be longer than `to`.
    pub fn copy(&mut self, from: &dyn Bytes, to: Extent) -> Result<Arc<dyn Bytes>> {
        if Tier::of(from) == Tier::Device {
            self.allowance.meter().count_download(to.size());
        }
        self.fill(to, |at, piece| from.read(at, piece))
    }

    /// `fill` gets each piece with its offset.
    pub fn fill(
        &mut self,
        mut to: Extent,
        mut fill: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<Arc<dyn Bytes>> {
        if let Some(bytes) = to.host_bytes_mut() {
            return fill(0, bytes).map(|()| Arc::new(to) as _);
        }
        let staging = match &mut self.staging {
            Some(staging) => staging,
            none => none.insert(self.station.staging(SLOT_BYTES)?),
        };
        for at in (0..to.size()).step_by(SLOT_BYTES) {
            let len = SLOT_BYTES.min(to.size() - at);
            fill(at, &mut staging.bytes_mut()?[..len])?;
            to.write(at, staging, 0..len, self.allowance.meter())?;
        }
        staging.bytes_mut()?;
        Ok(Arc::new(to))
    }
}
