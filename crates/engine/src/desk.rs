//! One station during one step of the algebra, or one run of users' kernels: brings blobs into its fastest memory, and finds room for results.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::sync::Arc;

use firesteel_core::{Bytes, Calculator, Chunk, Dense, Errand, Error, Location, Result, Work};

use crate::scheduler::{Memory, Turn};
use crate::station::Suspect;
use crate::tier::{Extent, Shelf, Storage, Tier};
use crate::workspace::{Blob, Drawer, Locker, Workspace};

/// Of blobs that cannot stay here. A product comes back to the latest ones.
const COPIES: usize = 4;

/// Bytes in the desk's fastest memory, which stay there while this lives.
#[derive(Clone)]
pub struct AtHand {
    pub address: u64,
    bytes: Arc<dyn Bytes>,
}

impl AtHand {
    fn fresh(extent: Extent) -> Self {
        Self { address: extent.address(), bytes: Arc::new(extent) }
    }

    fn of(bytes: Arc<dyn Bytes>) -> Self {
        let address = match bytes.location() {
            Location::Device(address) => address,
            // Its extent has exposed the slab, so that a spare may be written to.
            Location::Host { bytes, .. } => bytes.as_ptr().addr() as u64,
            Location::Disk => unreachable!("no desk works on a disk"),
        };
        Self { address, bytes }
    }
}

/// A result that is being written.
pub struct Sheet {
    pub held: AtHand,
    size: usize,
    can_stay: bool,
}

pub struct Desk<'a> {
    pub station: usize,
    workspace: &'a Workspace,
    memory: Memory<'a>,
    /// Without it, nothing is made to give way.
    turn: Option<&'a Turn<'a>>,
    output: &'a Locker,
    own: &'a [Arc<Storage>],
    calculator: Box<dyn Calculator>,
    drawer: &'a Drawer,
    copies: VecDeque<(Arc<Chunk>, AtHand)>,
    /// Results that may not have arrived yet, and so must not move.
    unfinished: Vec<Arc<Chunk>>,
}

impl<'a> Desk<'a> {
    pub(crate) fn open(
        workspace: &'a Workspace,
        station: usize,
        turn: Option<&'a Turn<'a>>,
        output: &'a Locker,
        own: &'a [Arc<Storage>],
    ) -> Result<Self> {
        let (memory, drawer) = (workspace.memory(station), &workspace.drawers[station]);
        let fresh =
            || memory.station.backend.calculator(memory.allowance.account(memory.tier), workspace.threads);
        let calculator = drawer.calculator.lock().take().map_or_else(fresh, Ok)?;
        let (copies, unfinished) = Default::default();
        Ok(Self { station, workspace, memory, turn, output, own, calculator, drawer, copies, unfinished })
    }

    pub(crate) fn run<T>(mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outcome = work(&mut self);
        self.finish()?;
        *self.drawer.calculator.lock() = Some(self.calculator);
        self.drawer.results.trim();
        self.drawer.scratch.trim();
        outcome
    }

    pub fn gpu(&self) -> Option<&crate::Gpu> {
        self.workspace.gpu(self.station)
    }

    fn shelf(&self) -> &'a Shelf {
        &self.output.0.shelves[self.station]
    }

    /// Waits for the work so far.
    pub fn finish(&mut self) -> Result<()> {
        self.calculator.finish()?;
        if self.memory.station.fault().is_none() {
            self.memory.station.suspects.lock().clear();
        }
        let shelf = self.shelf();
        self.unfinished.drain(..).for_each(|chunk| shelf.track(&chunk));
        Ok(())
    }

    fn with_room<T>(&mut self, mut attempt: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        loop {
            let cause = match attempt(self) {
                Err(cause @ Error::OutOfMemory(_)) => cause,
                outcome => return outcome,
            };
            self.finish()?;
            let had_spares = (self.copies.drain(..).count() > 0) | self.drawer.drop_spares();
            if !had_spares && !self.turn.map_or(Ok(false), |turn| turn.make_room(self.memory, self.own))? {
                return Err(cause);
            }
        }
    }

    fn loose(&mut self, size: usize) -> Result<Extent> {
        self.with_room(|desk| desk.shelf().loose(size, desk.memory.allowance))
    }

    fn reserve(&self, shelf: &Shelf, size: usize) -> Result<Option<Extent>> {
        self.workspace.reserve(shelf, self.memory, size, || {
            Ok(self.drawer.results.clear()
                || self.turn.map_or(Ok(false), |turn| turn.evict_idle(self.memory))?)
        })
    }

    pub fn hold(&mut self, blob: &Blob) -> Result<AtHand> {
        let (home, shelf) = (blob.chunk.home(), blob.shelf());
        let is_ours = Arc::ptr_eq(&shelf.station, self.memory.station);
        if Tier::of(&*home) == self.memory.tier && (is_ours || self.memory.tier == Tier::Host) {
            return Ok(AtHand::of(home));
        }
        if let Some((_, copy)) = self.copies.iter().find(|(chunk, _)| Arc::ptr_eq(chunk, &blob.chunk)) {
            return Ok(copy.clone());
        }
        let mut mover = self.shelf().mover(self.memory.allowance);
        if is_ours
            && self.turn.is_some()
            && let Some(extent) = self.reserve(shelf, home.size())?
        {
            let promoted = mover.copy(&*home, extent)?;
            blob.chunk.move_to(promoted.clone());
            return Ok(AtHand::of(promoted));
        }
        self.copies.truncate(COPIES - 1);
        let copy = AtHand::of(mover.copy(&*home, self.loose(home.size())?)?);
        self.copies.push_front((blob.chunk.clone(), copy.clone()));
        Ok(copy)
    }

    /// Not initialised. Work runs in order, so later work may have it once it is dropped.
    pub fn scratch(&mut self, size: usize) -> Result<AtHand> {
        let spare = self.drawer.scratch.take(|own| own >= size).map(AtHand::of);
        let held = spare.map_or_else(|| self.loose(size).map(AtHand::fresh), Ok)?;
        self.drawer.scratch.add(held.bytes.clone());
        Ok(held)
    }

    /// Not initialised.
    pub fn sheet(&mut self, size: usize) -> Result<Sheet> {
        let spare = self.drawer.results.take(|own| own == size).map(AtHand::of);
        let Some(held) =
            (if spare.is_some() { spare } else { self.reserve(self.shelf(), size)?.map(AtHand::fresh) })
        else {
            return Ok(Sheet { held: self.scratch(size)?, size, can_stay: false });
        };
        self.drawer.results.add(held.bytes.clone());
        Ok(Sheet { held, size, can_stay: true })
    }

    pub fn keep(&mut self, sheet: Sheet) -> Result<Blob> {
        let Memory { tier, allowance, .. } = self.memory;
        let home = if sheet.can_stay {
            sheet.held.bytes
        } else {
            self.finish()?;
            let below = self.shelf().reserve_in(tier.below(), sheet.size, allowance)?;
            self.shelf().mover(allowance).copy(&*sheet.held.bytes, below)?
        };
        let chunk = Chunk::new(home);
        self.unfinished.push(chunk.clone());
        Ok(Blob { chunk, locker: self.output.clone(), station: self.station })
    }

    /// # Safety
    /// As for `Calculator::start`. Every tile lies in bytes that this desk holds, and `to` in scratch or a sheet.
    pub unsafe fn start(&mut self, work: &Work<'_>, to: Dense) -> Result<()> {
        // SAFETY: as the caller promises. Freeing a device's memory waits for the work that uses it.
        self.with_room(|desk| unsafe { desk.calculator.start(work, to) })
    }

    /// A fault before the next `finish` is laid to this kernel.
    pub fn suspect(&self, kernel: &Suspect) -> Result<()> {
        let station = self.memory.station;
        station.fault().map_or(Ok(()), Err)?;
        let mut suspects = station.suspects.lock();
        if !suspects.contains(kernel) {
            suspects.push(kernel.clone());
        }
        Ok(())
    }

    /// # Safety
    /// As for `Calculator::run`. It reads bytes that this desk holds, and writes scratch or sheets.
    pub unsafe fn send(&mut self, errand: Errand<'_>) -> Result<()> {
        // SAFETY: as for `start`.
        unsafe { self.calculator.run(errand) }
    }
}
