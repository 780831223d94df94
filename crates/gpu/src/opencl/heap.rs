//! Hands out parts of a few large slabs of addresses. This is bookkeeping alone.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::driver::Address;

pub const ALIGNMENT: usize = 256;

/// `Slab` is whatever owns a range of addresses.
pub struct Heap<Slab> {
    /// Oldest first. Filling them in that order lets the later ones empty.
    regions: Vec<Region<Slab>>,
    lengths: HashMap<Address, u64>,
    used: usize,
    version: u64,
}

struct Region<Slab> {
    slab: Slab,
    range: Range<Address>,
    /// The end of each free range, by its start. No two touch.
    gaps: BTreeMap<Address, Address>,
}

impl<Slab> Region<Slab> {
    fn is_unused(&self) -> bool {
        self.gaps.get(&self.range.start) == Some(&self.range.end)
    }
}

impl<Slab> Heap<Slab> {
    pub fn new() -> Self {
        Self { regions: Vec::new(), lengths: HashMap::new(), used: 0, version: 0 }
    }

    /// Changes whenever the set of slabs does.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn used(&self) -> usize {
        self.used
    }

    pub fn reserved(&self) -> usize {
        self.regions.iter().map(|region| (region.range.end - region.range.start) as usize).sum()
    }

    pub fn slabs(&self) -> impl Iterator<Item = &Slab> {
        self.regions.iter().map(|region| &region.slab)
    }

    pub fn slab_of(&self, address: Address) -> Option<&Slab> {
        self.regions.iter().find(|region| region.range.contains(&address)).map(|region| &region.slab)
    }

    /// `range` starts at a multiple of `ALIGNMENT`.
    pub fn add(&mut self, slab: Slab, range: Range<Address>) {
        self.regions.push(Region { slab, gaps: [(range.start, range.end)].into(), range });
        self.version += 1;
    }

    /// `bytes` is a positive multiple of `ALIGNMENT`.
    pub fn take(&mut self, bytes: usize) -> Option<Address> {
        let length = bytes as u64;
        let start = self.regions.iter_mut().find_map(|Region { gaps, .. }| {
            let (&start, &end) = gaps.iter().find(|&(start, end)| end - start >= length)?;
            gaps.remove(&start);
            if start + length < end {
                gaps.insert(start + length, end);
            }
            Some(start)
        })?;
        self.lengths.insert(start, length);
        self.used += bytes;
        Some(start)
    }

    pub fn give_back(&mut self, address: Address) {
        let Some(length) = self.lengths.remove(&address) else { return };
        self.used -= length as usize;
        if let Some(Region { gaps, .. }) =
            self.regions.iter_mut().find(|region| region.range.contains(&address))
        {
            let end = gaps.remove(&(address + length)).unwrap_or(address + length);
            let before = gaps.range(..address).next_back().filter(|&(_, &end)| end == address);
            gaps.insert(before.map_or(address, |(&start, _)| start), end);
        }
    }

    /// Removes the unused slabs, except for those that together fit in `spare` bytes.
    pub fn trim(&mut self, spare: usize) -> Vec<Slab> {
        let mut spare = spare as u64;
        let surplus = |region: &mut Region<Slab>| {
            let left = || spare.checked_sub(region.range.end - region.range.start);
            region.is_unused() && left().map(|left| spare = left).is_none()
        };
        let removed: Vec<_> = self.regions.extract_if(.., surplus).map(|region| region.slab).collect();
        self.version += removed.len() as u64;
        removed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn two_slabs() -> Heap<char> {
        let mut heap = Heap::new();
        heap.add('a', 1024..2048);
        heap.add('b', 2048..3072);
        heap
    }

    #[test]
    fn no_allocation_spans_two_slabs() {
        let mut heap = two_slabs();
        let taken = [1280, 768, 512, 256, 512, 256].map(|bytes| heap.take(bytes));
        assert_eq!(taken, [None, Some(1024), Some(2048), Some(1792), Some(2560), None]);
        assert_eq!((heap.used(), heap.slab_of(2047), heap.slab_of(2048)), (2048, Some(&'a'), Some(&'b')));
    }

    #[test]
    fn gaps_merge_in_any_order() {
        for order in [[0, 1, 2, 3], [3, 2, 1, 0], [0, 2, 3, 1], [1, 3, 0, 2]] {
            let mut heap = two_slabs();
            let taken = [(); 4].map(|()| heap.take(256).unwrap());
            order.into_iter().for_each(|index| heap.give_back(taken[index]));
            assert_eq!((heap.used(), heap.take(1024)), (0, Some(1024)));
        }
    }

    #[test]
    fn trimming_keeps_slabs_in_use_and_the_spare() {
        let mut heap = two_slabs();
        let (address, version) = (heap.take(256).unwrap(), heap.version());
        assert_eq!((heap.trim(1024), heap.version()), (vec![], version));
        heap.give_back(address);
        assert_eq!((heap.trim(1024), heap.reserved()), (vec!['b'], 1024));
        assert_ne!(heap.version(), version);
        assert_eq!(heap.trim(0), ['a']);
    }
}
