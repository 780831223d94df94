//! Device memory for chunks that are somewhere else.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::Arc;

use firesteel_core::{Bytes, Location, Result, SLOT_BYTES, footprint};

use crate::device::{Buffer, Memory, Stream};
use crate::driver::Address;
use crate::slot::Slot;

pub struct Window {
    buffer: Buffer,
    used: usize,
    homes: Vec<Arc<dyn Bytes>>,
}

/// Neighbours in one pinned allocation, which go as one copy: starting one takes 5 µs, the time of 300 KB.
struct Run {
    allocation: usize,
    from: Range<usize>,
    at: usize,
}

impl Window {
    pub fn new(memory: &Memory, bytes: usize) -> Result<Self> {
        Ok(Self { buffer: memory.buffer::<u8>(bytes)?, used: 0, homes: Vec::new() })
    }

    pub fn size(&self) -> usize {
        self.buffer.size()
    }

    /// Where `stream`'s later commands find each chunk, until `clear`.
    pub fn place(
        &mut self,
        stream: &Stream,
        homes: impl IntoIterator<Item = Arc<dyn Bytes>>,
    ) -> Result<Vec<Address>> {
        let (mut addresses, mut runs, mut unpinned) = (Vec::new(), Vec::<Run>::new(), Vec::new());
        for home in homes {
            self.homes.push(home.clone());
            let at = self.used;
            match home.location() {
                Location::Device(address) => {
                    addresses.push(address);
                    continue;
                }
                Location::Host { bytes, pinned: Some(allocation) } => {
                    let start = bytes.as_ptr().expose_provenance();
                    match runs.last_mut() {
                        Some(run)
                            if run.allocation == allocation
                                && run.from.start + (at - run.at) == start
                                && run.at + footprint(run.from.len()) == at =>
                        {
                            run.from.end = start + bytes.len();
                        }
                        _ => runs.push(Run { allocation, from: start..start + bytes.len(), at }),
                    }
                }
                _ => unpinned.push((home.clone(), at)),
            }
            self.used += footprint(home.size());
            addresses.push(self.buffer.address() + at as u64);
        }
        for Run { from, at, .. } in runs {
            // SAFETY: a run is chunks of one allocation and the padding between them, which no one writes.
            // `homes` keeps them until `clear`, which follows the stream's `finish`.
            unsafe {
                let bytes = std::slice::from_raw_parts(from.start as *const u8, from.len());
                stream.start_write(&self.buffer, at, bytes)?;
            }
        }
        self.stage(&stream.memory, &unpinned)?;
        Ok(addresses)
    }

    /// Through two slots: one is filled while the other is copied.
    fn stage(&self, memory: &Memory, chunks: &[(Arc<dyn Bytes>, usize)]) -> Result<()> {
        let mut slots: [Option<Slot>; 2] = [None, None];
        for (home, at) in chunks {
            for done in (0..home.size()).step_by(SLOT_BYTES) {
                slots.swap(0, 1);
                let slot = match &mut slots[0] {
                    Some(slot) => slot,
                    none => none.insert(Slot::take(&memory.device, SLOT_BYTES)?),
                };
                let len = SLOT_BYTES.min(home.size() - done);
                home.read(done, &mut slot.bytes_mut()?[..len])?;
                slot.send(0..len, &self.buffer, at + done)?;
                memory.account.meter.count_upload(len);
            }
        }
        slots.iter_mut().flatten().try_for_each(Slot::wait)
    }

    /// Only after the stream has finished.
    pub fn clear(&mut self) {
        self.used = 0;
        self.homes.clear();
    }
}
