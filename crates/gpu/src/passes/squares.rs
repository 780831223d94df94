//! Sums of ZᵀZ over panels Z, by gram.cl or by the device's library.
#![allow(unsafe_code)]

use firesteel_core::{Dense, Precision, Result};

use super::THREADS;
use super::launches::Launches;
use crate::device::Command;
use crate::driver::Arg::{Long, Pointer};
use crate::driver::{Address, Kernel, Product};
use crate::program::{Program, program};

/// A group sums a square tile, with 16 times so many sums along a side.
const REACHES: [usize; 4] = [1, 2, 4, 8];
/// A library does not split the rows between groups, which a smaller result needs.
const LIBRARY_SIDE: usize = 128;

fn program(reach: usize) -> Program {
    program!("gram.cl", THREADS, Precision::Double, FS_REACH = reach)
}

pub fn programs() -> impl Iterator<Item = Program> {
    REACHES.into_iter().map(program)
}

/// The squares with which a result begins.
pub struct Squares {
    side: usize,
    /// `None` for the library.
    kernel: Option<Kernel>,
    tiles: usize,
    splits: usize,
    /// For each square, one for each split.
    partials: Vec<Address>,
}

impl Squares {
    pub fn new(launches: &mut Launches<'_>, count: usize, side: usize, panel_rows: usize) -> Result<Self> {
        let memory = launches.memory();
        let uses_library = side >= LIBRARY_SIDE && memory.device.driver().product_library().is_some();
        let most_splits = (panel_rows / 64).min(memory.account.budget / 64 / (8 * count * side * side));
        let reach = REACHES[[16, 32, 320].partition_point(|&most| most < side)];
        let kernel = (!uses_library).then(|| launches.kernel(&program(reach), "gram")).transpose()?;
        let tiles = side.div_ceil(16 * reach) * (side.div_ceil(16 * reach) + 1) / 2;
        let splits = kernel.map_or(1, |kernel| (kernel.resident_groups / tiles).min(most_splits).max(1));
        let partials = (0..count).map(|_| launches.zeroed(splits * side * side)).collect::<Result<_>>()?;
        Ok(Self { side, kernel, tiles, splits, partials })
    }

    /// # Safety
    /// `panel` starts an allocation of at least `rows` × `side` doubles.
    pub unsafe fn add(&self, launches: &mut Launches<'_>, square: usize, panel: Address, rows: usize) {
        let (side, sums) = (self.side, self.partials[square]);
        launches.commands.push(match self.kernel {
            Some(kernel) => {
                let args = vec![Pointer(panel), Long(rows), Long(side), Long(self.splits), Pointer(sums)];
                Command::Launch(kernel, self.tiles * self.splits, args)
            }
            None => {
                let right = Dense::packed(panel, [rows, side]);
                Command::Multiply(Product { left: right.transposed(), right, to: sums, adds: true })
            }
        });
    }

    pub fn finish(&self, launches: &mut Launches<'_>) -> Result<()> {
        let area = self.side * self.side;
        // SAFETY: `new` allocated so many partials.
        let merge =
            |(square, &partials)| unsafe { launches.merge(partials, self.splits, square * area, area) };
        self.partials.iter().enumerate().try_for_each(merge)
    }
}
