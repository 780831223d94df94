//! The engine as the algebra and users' kernels use it: immutable blobs that move between the tiers, and a desk at each station.

use std::sync::Arc;
use std::thread;

use firesteel_core::{Calculator, Chunk, Code, Error, Lease, Meter, Result, Routine, Usage, catch_panic};
use firesteel_cpu::Cpu;
use parking_lot::Mutex;

use crate::Placement;
use crate::desk::Desk;
use crate::scheduler::{Memory, Scheduler, Turn};
use crate::spares::Spares;
use crate::station::Fleet;
use crate::tier::{Allowance, Extent, Shelf, Storage, Tier, Use};

/// Bytes of one matrix. They make way together, once no step uses them.
#[derive(Clone)]
pub struct Locker(pub(crate) Arc<Storage>);

#[derive(Clone)]
pub struct Blob {
    pub(crate) chunk: Arc<Chunk>,
    pub(crate) locker: Locker,
    pub(crate) station: usize,
}

impl Blob {
    pub(crate) fn shelf(&self) -> &Shelf {
        &self.locker.0.shelves[self.station]
    }

    pub fn size(&self) -> usize {
        self.chunk.home().size()
    }

    pub fn is_on_device(&self) -> bool {
        Tier::of(&*self.chunk.home()) == Tier::Device
    }

    /// Whether it lies on a device that has faulted.
    pub fn is_lost(&self) -> bool {
        self.is_on_device() && self.shelf().station.fault().is_some()
    }

    pub fn station(&self) -> usize {
        self.station
    }
}

/// What a station's desk keeps from step to step.
pub(crate) struct Drawer {
    pub calculator: Mutex<Option<Box<dyn Calculator>>>,
    pub results: Spares,
    pub scratch: Spares,
}

impl Drawer {
    pub fn new(allowance: &Allowance) -> Self {
        let spares = || Spares::within(allowance.account(allowance.top()).budget);
        Self { calculator: Mutex::default(), results: spares(), scratch: spares() }
    }

    /// Returns whether it had any.
    pub fn drop_spares(&self) -> bool {
        self.results.clear() | self.scratch.clear()
    }
}

pub struct Workspace {
    pub placement: Placement,
    pub threads: usize,
    pub(crate) fleet: Arc<Fleet>,
    pub(crate) allowances: Vec<Allowance>,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) meter: Arc<Meter>,
    pub(crate) drawers: Vec<Drawer>,
}

impl Workspace {
    pub(crate) fn new(
        placement: Placement,
        threads: usize,
        fleet: &Arc<Fleet>,
        allowances: &[Allowance],
        scheduler: &Arc<Scheduler>,
    ) -> Self {
        let (meter, drawers) =
            (allowances[0].host.meter.clone(), allowances.iter().map(Drawer::new).collect());
        let (fleet, allowances, scheduler) = (fleet.clone(), allowances.to_vec(), scheduler.clone());
        Self { placement, threads, fleet, allowances, scheduler, meter, drawers }
    }

    pub fn cpu(&self) -> &Cpu {
        &self.fleet.cpu
    }

    pub fn has_gpus(&self) -> bool {
        self.memory(0).tier == Tier::Device
    }

    pub fn gpu(&self, station: usize) -> Option<&crate::Gpu> {
        self.fleet.stations[station].device.as_ref().map(|device| &device.gpu)
    }

    /// For host memory that the caller allocates, at the cost of idle data.
    pub fn lease(&self, bytes: usize) -> Result<Lease> {
        let memory = Memory { tier: Tier::Host, ..self.memory(0) };
        loop {
            match self.lease_if_free(bytes) {
                Err(_) if self.scheduler.turn().evict_idle(memory)? => {}
                outcome => return outcome,
            }
        }
    }

    pub(crate) fn lease_if_free(&self, bytes: usize) -> Result<Lease> {
        self.allowances[0].for_rows(Tier::Host).lease(bytes)
    }

    /// Of bytes to a device and from it, which no desk has seen.
    pub fn count_copies(&self, [up, down]: [usize; 2]) {
        self.meter.count_upload(up);
        self.meter.count_download(down);
    }

    pub fn usage(&self) -> Usage {
        self.meter.usage()
    }

    pub fn stations(&self) -> usize {
        self.allowances.len()
    }

    /// Of the memory in which the work is done.
    pub fn budget(&self) -> usize {
        self.allowances.iter().map(|allowance| allowance.account(allowance.top()).budget).min().unwrap_or(0)
    }

    pub fn fault(&self) -> Option<Error> {
        self.fleet.fault()
    }

    /// For each station. It takes no turn, so others work on while a kernel compiles.
    pub fn load(&self, code: &Code) -> Result<Vec<Routine>> {
        self.fleet.stations.iter().map(|station| station.load(code)).collect()
    }

    pub fn locker(&self) -> Locker {
        Locker(self.scheduler.storage(&self.fleet))
    }

    pub(crate) fn memory(&self, station: usize) -> Memory<'_> {
        let allowance = &self.allowances[station];
        Memory { station: &self.fleet.stations[station], tier: allowance.top(), allowance }
    }

    /// Room in the fastest tier, at the cost of idle data. `None` if there is none.
    pub(crate) fn reserve(
        &self,
        shelf: &Shelf,
        memory: Memory<'_>,
        size: usize,
        evict: impl Fn() -> Result<bool>,
    ) -> Result<Option<Extent>> {
        loop {
            match shelf.reserve(memory.tier, size, memory.allowance) {
                Err(Error::OutOfMemory(_)) if evict()? => {}
                Err(Error::OutOfMemory(_)) => return Ok(None),
                outcome => return outcome.map(Some),
            }
        }
    }

    /// `fill` gets each piece of the blob with its offset. Pieces start at multiples of 8 bytes.
    pub fn store(
        &self,
        locker: &Locker,
        station: usize,
        size: usize,
        fill: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<Blob> {
        self.store_in(self.memory(0).tier, locker, station, size, fill)
    }

    /// For bytes that no device will read.
    pub fn store_on_host(
        &self,
        locker: &Locker,
        size: usize,
        fill: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<Blob> {
        self.store_in(Tier::Host, locker, 0, size, fill)
    }

    fn store_in(
        &self,
        tier: Tier,
        locker: &Locker,
        station: usize,
        size: usize,
        fill: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<Blob> {
        let (station, _in_use) = (station % self.stations(), Use::of(&locker.0));
        let (shelf, memory) = (&locker.0.shelves[station], Memory { tier, ..self.memory(station) });
        let extent = self.reserve(shelf, memory, size, || {
            Ok(self.drawers[station].drop_spares() || self.scheduler.turn().evict_idle(memory)?)
        })?;
        let extent =
            extent.map_or_else(|| shelf.reserve_in(memory.tier.below(), size, memory.allowance), Ok)?;
        let chunk = Chunk::new(shelf.mover(memory.allowance).fill(extent, fill)?);
        shelf.track(&chunk);
        Ok(Blob { chunk, locker: locker.clone(), station })
    }

    /// Fills `to` with the bytes from `at` on.
    pub fn read(&self, blob: &Blob, at: usize, to: &mut [u8]) -> Result<()> {
        let home = blob.chunk.home();
        if Tier::of(&*home) == Tier::Device {
            self.meter.count_download(to.len());
        }
        home.read(at, to)
    }

    /// Runs `work` at every station at once, in this step's turn. `inputs` stay where they are unless nothing else
    /// can make way.
    pub fn at_desks<'a, T: Send>(
        &self,
        inputs: impl IntoIterator<Item = &'a Blob>,
        work: impl Fn(&mut Desk<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.in_turn(Some(Scheduler::turn), inputs, work)
    }

    /// Perhaps beside one more such step. It uses only scratch, and no more than a quarter of the budget.
    pub fn at_shared_desks<T: Send>(
        &self,
        work: impl Fn(&mut Desk<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        self.in_turn(Some(Scheduler::shared_turn), [], work)
    }

    /// For the small steps of many tasks. On the CPU they run side by side, and wait for a turn only if they lack room:
    /// `work` is then repeated.
    pub fn at_desks_abreast<T: Send>(
        &self,
        inputs: &[Blob],
        work: impl Fn(&mut Desk<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        // A turn brings them back from the disk for good.
        let is_at_hand = |blob: &Blob| Tier::of(&*blob.chunk.home()) == Tier::Host;
        if !self.has_gpus() && inputs.iter().all(is_at_hand) {
            match self.in_turn(None, inputs, &work) {
                Err(Error::OutOfMemory(_)) => {}
                outcome => return outcome,
            }
        }
        self.at_desks(inputs, work)
    }

    /// How many steps are at shared desks now.
    pub fn sharers(&self) -> usize {
        self.scheduler.sharers()
    }

    fn in_turn<'a, T: Send>(
        &self,
        take_turn: Option<fn(&Scheduler) -> Turn<'_>>,
        inputs: impl IntoIterator<Item = &'a Blob>,
        work: impl Fn(&mut Desk<'_>) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let output = self.locker();
        let mut own: Vec<_> = inputs.into_iter().map(|blob| blob.locker.0.clone()).collect();
        own.sort_by_key(Arc::as_ptr);
        own.dedup_by_key(|storage| Arc::as_ptr(storage));
        own.insert(0, output.0.clone());
        let _in_use: Vec<_> = own.iter().map(Use::of).collect();
        let turn = take_turn.map(|take| take(&self.scheduler));
        let at = |station: usize| {
            catch_panic(|| Desk::open(self, station, turn.as_ref(), &output, &own)?.run(&work))
        };
        thread::scope(|scope| {
            let others: Vec<_> =
                (1..self.stations()).map(|station| scope.spawn(move || at(station))).collect();
            let joined = others.into_iter().map(|other| other.join().expect("a desk catches its panics"));
            std::iter::once(at(0)).chain(joined).collect()
        })
    }
}
