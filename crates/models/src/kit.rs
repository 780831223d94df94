//! A desk, with typed arrays in its fastest memory.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use firesteel_core::{
    Arg, Code, Dense, Errand, Error, Fold, Formula, Language, Result, SLOT_BYTES, Work, on_threads, zeroed,
};
use firesteel_engine::{AtHand, Blob, Desk, Gpu, Locker, Sheet, Slot, Workspace};
use parking_lot::Mutex;
use pulp::Arch;
use rayon::prelude::*;

const PIECE_BYTES: usize = 512 << 10;

/// A kernel of some files, all of whose parameters have 8 bytes.
macro_rules! kernel {
    ($file:literal $(+ $more:literal)*, $entry:expr, $threads:expr, $parameters:expr $(, $name:ident = $value:expr)*) => {
        $crate::kit::code(
            concat!("#line 1 \"", $file, "\"\n", include_str!($file) $(, "#line 1 \"", $more, "\"\n", include_str!($more))*),
            $entry,
            $threads,
            $parameters,
            &[$((stringify!($name), $value)),*],
        )
    };
}
pub(crate) use kernel;

pub fn code(source: &str, entry: &str, threads: usize, parameters: usize, macros: &[(&str, usize)]) -> Code {
    let define = |(name, value): &(&str, usize)| format!("#define {name} {value}\n");
    Code {
        language: Language::Portable,
        defines: [("FS_THREADS", threads)].iter().chain(macros).map(define).collect(),
        body: source.as_bytes().into(),
        entry: entry.into(),
        threads,
        shared_bytes: 0,
        parameter_bytes: vec![8; parameters],
    }
}

pub fn number(value: f64) -> Arg {
    Arg::Bits(value.to_bits(), 8)
}

pub fn store<T: Pod>(workspace: &Workspace, locker: &Locker, station: usize, items: &[T]) -> Result<Blob> {
    let bytes: &[u8] = cast_slice(items);
    workspace.store(locker, station, bytes.len(), |at, to| {
        to.copy_from_slice(&bytes[at..][..to.len()]);
        Ok(())
    })
}

pub struct Array<T> {
    pub len: usize,
    held: AtHand,
    is_on_host: bool,
    items: PhantomData<T>,
}

impl<T: Pod> Array<T> {
    pub fn address(&self, at: usize) -> u64 {
        assert!(at <= self.len);
        self.held.address + (at * size_of::<T>()) as u64
    }

    pub fn arg(&self) -> Arg {
        Arg::Pointer(self.address(0))
    }

    /// On the CPU backend alone.
    pub fn items(&self) -> &[T] {
        assert!(self.is_on_host);
        // SAFETY: the bytes are held and aligned, and the CPU's work is done when it returns.
        unsafe { from_raw_parts(self.held.address as *const T, self.len) }
    }

    /// Likewise, for scratch or a draft.
    pub fn items_mut(&mut self) -> &mut [T] {
        assert!(self.is_on_host);
        // SAFETY: as above, and no other array has these bytes.
        unsafe { from_raw_parts_mut(self.held.address as *mut T, self.len) }
    }
}

impl Array<f64> {
    /// Row after row, from `at` on.
    pub fn matrix(&self, at: usize, shape: [usize; 2]) -> Dense {
        assert!(at + shape[0] * shape[1] <= self.len);
        Dense::packed(self.address(at), shape)
    }

    pub fn row(&self) -> Dense {
        self.matrix(0, [1, self.len])
    }
}

/// An array that becomes a blob.
pub struct Draft<T> {
    pub array: Array<T>,
    sheet: Sheet,
}

/// Items for a station. Those for a GPU are copied to pinned memory at once, so that tasks do it side by side,
/// and not in their turns.
pub struct Parcel<'a, T> {
    items: &'a [T],
    slots: Mutex<Vec<Slot>>,
}

impl<'a, T: Pod> Parcel<'a, T> {
    pub fn pack(workspace: &Workspace, station: usize, items: &'a [T]) -> Result<Self> {
        let mut slots = Vec::new();
        if let Some(gpu) = workspace.gpu(station) {
            for piece in cast_slice::<T, u8>(items).chunks(SLOT_BYTES) {
                let mut slot = gpu.slot(0)?;
                slot.bytes_mut()?[..piece.len()].copy_from_slice(piece);
                slots.push(slot);
            }
        }
        Ok(Self { items, slots: Mutex::new(slots) })
    }
}

pub struct Kit<'a, 'd> {
    desk: &'a mut Desk<'d>,
    pub workspace: &'a Workspace,
}

/// Runs `work` at every station, in one turn.
pub fn at_stations<'a, T: Send>(
    workspace: &Workspace,
    inputs: impl IntoIterator<Item = &'a Blob>,
    work: impl Fn(&mut Kit<'_, '_>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    workspace.at_desks(inputs, |desk| work(&mut Kit { desk, workspace }))
}

/// Likewise, beside other tasks where `Workspace::at_desks_abreast` allows it.
pub fn abreast<T: Send>(
    workspace: &Workspace,
    inputs: &[Blob],
    work: impl Fn(&mut Kit<'_, '_>) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    workspace.at_desks_abreast(inputs, |desk| work(&mut Kit { desk, workspace }))
}

impl Kit<'_, '_> {
    pub fn is_gpu(&self) -> bool {
        self.desk.gpu().is_some()
    }

    pub fn arch(&self) -> Arch {
        self.workspace.cpu().arch()
    }

    pub fn station(&self) -> usize {
        self.desk.station
    }

    /// Where rayon's iterators have the cores that this process was granted.
    pub fn on_cores<T: Send>(&self, work: impl FnOnce() -> T + Send) -> Result<T> {
        on_threads(self.workspace.threads, || Ok(work()))
    }

    fn array<T>(&self, held: AtHand, len: usize) -> Array<T> {
        Array { len, held, is_on_host: !self.is_gpu(), items: PhantomData }
    }

    pub fn hold<T: Pod>(&mut self, blob: &Blob) -> Result<Array<T>> {
        let held = self.desk.hold(blob)?;
        Ok(self.array(held, blob.size() / size_of::<T>()))
    }

    /// Not initialised.
    pub fn scratch<T: Pod>(&mut self, len: usize) -> Result<Array<T>> {
        let held = self.desk.scratch(size_of::<T>().saturating_mul(len.max(1)))?;
        Ok(self.array(held, len))
    }

    pub fn zeros<T: Pod>(&mut self, len: usize) -> Result<Array<T>> {
        let array = self.scratch(len)?;
        self.send(Errand::Zero { at: array.address(0), bytes: size_of::<T>() * len.max(1) }).map(|()| array)
    }

    /// Not initialised, and not empty.
    pub fn draft<T: Pod>(&mut self, len: usize) -> Result<Draft<T>> {
        let sheet = self.desk.sheet(size_of::<T>() * len)?;
        Ok(Draft { array: self.array(sheet.held.clone(), len), sheet })
    }

    pub fn keep<T>(&mut self, draft: Draft<T>) -> Result<Blob> {
        self.desk.keep(draft.sheet)
    }

    pub fn upload<T: Pod>(&mut self, items: &[T]) -> Result<Array<T>> {
        let array = self.scratch(items.len())?;
        let (to, from): (_, &[u8]) = (array.address(0), cast_slice(items));
        if let Some(gpu) = self.for_long_copy([from.len(), 0])? {
            let piece = |(at, from): (usize, &[u8])| {
                let mut slot = gpu.slot(0)?;
                slot.bytes_mut()?[..from.len()].copy_from_slice(from);
                // SAFETY: the piece lies in the array.
                unsafe { slot.deliver(from.len(), to + (at * PIECE_BYTES) as u64) }
            };
            self.on_cores(|| from.par_chunks(PIECE_BYTES).enumerate().try_for_each(piece))??;
        } else if !items.is_empty() {
            self.send(Errand::Write { to, from })?;
        }
        Ok(array)
    }

    /// At the station that it was packed for.
    pub fn receive<T: Pod>(&mut self, parcel: &Parcel<'_, T>) -> Result<Array<T>> {
        if !self.is_gpu() {
            return self.upload(parcel.items);
        }
        let (array, bytes) = (self.scratch(parcel.items.len())?, size_of_val(parcel.items));
        self.desk.finish()?;
        self.workspace.count_copies([bytes, 0]);
        for (slot, at) in parcel.slots.lock().iter_mut().zip((0..bytes).step_by(SLOT_BYTES)) {
            // SAFETY: the piece lies in the array.
            unsafe { slot.deliver(SLOT_BYTES.min(bytes - at), array.address(0) + at as u64) }?;
        }
        Ok(array)
    }

    /// Its first items.
    pub fn read<T: Pod>(&mut self, array: &Array<T>, to: &mut [T]) -> Result<()> {
        assert!(to.len() <= array.len);
        let (to, from): (&mut [u8], _) = (cast_slice_mut(to), array.address(0));
        let Some(gpu) = self.for_long_copy([0, to.len()])? else {
            return self.send(Errand::Read { to, from });
        };
        let piece = |(at, to): (usize, &mut [u8])| {
            let mut slot = gpu.slot(0)?;
            // SAFETY: the piece lies in the array.
            unsafe { slot.fetch(from + (at * PIECE_BYTES) as u64, to.len()) }
                .map(|own| to.copy_from_slice(own))
        };
        self.on_cores(|| to.par_chunks_mut(PIECE_BYTES).enumerate().try_for_each(piece))?
    }

    /// The GPU, with its work done, if so many bytes up and down are enough for all cores to copy them through pinned slots.
    fn for_long_copy(&mut self, bytes: [usize; 2]) -> Result<Option<Gpu>> {
        let gpu = self.desk.gpu().filter(|_| bytes[0] + bytes[1] >= 4 * PIECE_BYTES).cloned();
        if gpu.is_some() {
            self.desk.finish()?;
            self.workspace.count_copies(bytes);
        }
        Ok(gpu)
    }

    pub fn download<T: Pod>(&mut self, array: &Array<T>) -> Result<Vec<T>> {
        let mut items = zeroed(array.len)?;
        self.read(array, &mut items).map(|()| items)
    }

    /// All of `from`, to the items from `at` on.
    pub fn copy<T: Pod>(&mut self, from: &Array<T>, to: &Array<T>, at: usize) -> Result<()> {
        assert!(at + from.len <= to.len);
        self.send(Errand::Copy {
            to: to.address(at),
            from: from.address(0),
            bytes: size_of::<T>() * from.len,
        })
    }

    fn send(&mut self, errand: Errand<'_>) -> Result<()> {
        // SAFETY: the errands above stay within their arrays, and this crate's kernels within those that they get.
        unsafe { self.desk.send(errand) }
    }

    pub fn launch(&mut self, code: &Code, groups: usize, args: &[Arg]) -> Result<()> {
        assert_eq!(args.len(), code.parameter_bytes.len(), "{}", code.entry);
        let routines = self.workspace.load(code).map_err(|cause| match cause {
            Error::BadInput(log) => Error::Device(log),
            other => other,
        })?;
        self.send(Errand::Launch(routines[self.station()].over(groups.max(1), args)))
    }

    fn start(&mut self, work: &Work<'_>, to: Dense) -> Result<()> {
        // SAFETY: tiles come from `Array::matrix`, which checks their extent, and the shapes are checked below.
        unsafe { self.desk.start(work, to) }
    }

    /// Single rows and columns are repeated. `to` may be the first input.
    pub fn map(&mut self, formula: &Formula, inputs: &[Dense], to: Dense) -> Result<()> {
        self.start(&Work::Map { formula, inputs: &stretched(inputs, to.shape) }, to)
    }

    /// Along the axes of the first input where `to` has one entry.
    pub fn fold(
        &mut self,
        fold: Fold,
        formula: &Formula,
        inputs: &[Dense],
        to: Dense,
        adds: bool,
    ) -> Result<()> {
        let shape = inputs[0].shape;
        self.start(&Work::Fold { formula, inputs: &stretched(inputs, shape), shape, fold, adds }, to)
    }

    pub fn multiply(&mut self, left: Dense, right: Dense, to: Dense, adds: bool) -> Result<()> {
        assert_eq!(
            [left.shape[0], right.shape[1], left.shape[1]],
            [to.shape[0], to.shape[1], right.shape[0]]
        );
        self.start(&Work::Product { left, right, is_symmetric: false, adds }, to)
    }
}

fn stretched(tiles: &[Dense], shape: [usize; 2]) -> Vec<Dense> {
    assert!(tiles.iter().all(|tile| [0, 1].iter().all(|&axis| [1, shape[axis]].contains(&tile.shape[axis]))));
    tiles.iter().map(|tile| tile.stretched(shape)).collect()
}
