//! The fused logistic pass over dense rows: dense_logistic.cl.
#![allow(unsafe_code)]

use firesteel_core::Result;

use super::launches::Launches;
use super::spans::{Shares, affordable};
use crate::driver::Arg::Long;
use crate::program::{Program, program};
use crate::store::DeviceBlock;

/// A kernel for rows of up to `lanes·spread` columns. dense_logistic.cl explains the fields.
struct Tiling {
    threads: usize,
    lanes: usize,
    spread: usize,
    depth: usize,
    resident: usize,
}

const fn tiling(threads: usize, lanes: usize, spread: usize, depth: usize, resident: usize) -> Tiling {
    Tiling { threads, lanes, spread, depth, resident }
}

/// About 16 values per thread, and as many on their way. On an H200 these run at the speed of a plain
/// copy from 15 columns up; without the tile in flight, or with half the depth, narrow rows lose a fifth.
const TILINGS: [Tiling; 18] = [
    tiling(256, 4, 1, 4, 4),
    tiling(256, 8, 1, 8, 2),
    tiling(256, 4, 3, 4, 2),
    tiling(256, 8, 2, 8, 2),
    tiling(256, 8, 3, 4, 2),
    tiling(256, 16, 2, 8, 2),
    tiling(256, 16, 3, 4, 2),
    tiling(256, 16, 4, 4, 2),
    tiling(256, 32, 3, 4, 2),
    tiling(256, 32, 4, 4, 2),
    tiling(256, 64, 3, 4, 2),
    tiling(256, 64, 4, 4, 2),
    tiling(256, 128, 3, 4, 2),
    tiling(256, 128, 4, 4, 2),
    tiling(256, 256, 3, 4, 2),
    tiling(256, 256, 4, 4, 2),
    tiling(512, 512, 4, 4, 1),
    tiling(256, 256, 16, 2, 1),
];

/// A wider row and its gradient do not fit a group's registers.
pub const MOST_COLS: usize = TILINGS[TILINGS.len() - 1].cols();

impl Tiling {
    const fn cols(&self) -> usize {
        self.lanes * self.spread
    }

    fn rows(&self) -> usize {
        self.threads / self.lanes * self.depth
    }

    fn program(&self, shifted: bool) -> Program {
        // Two stages of about √lanes additions each, as far as there are threads for the first.
        let adders = (1 << (self.lanes.ilog2() / 2)).min(self.threads / self.rows());
        program!(
            "dense_logistic.cl",
            self.threads,
            FS_LANES = self.lanes,
            FS_SPREAD = self.spread,
            FS_DEPTH = self.depth,
            FS_ADDERS = adders,
            FS_RESIDENT = self.resident,
            FS_SHIFTED = usize::from(shifted),
        )
    }
}

pub fn programs() -> impl Iterator<Item = Program> {
    TILINGS.iter().flat_map(|tiling| [tiling.program(false), tiling.program(true)])
}

pub fn plan(launches: &mut Launches<'_>, blocks: &[DeviceBlock]) -> Result<()> {
    let (cols, length) = (launches.cols, launches.cols + 2);
    let tiling = &TILINGS[TILINGS.partition_point(|tiling| tiling.cols() < cols)];
    let kernel = launches.kernel(&tiling.program(launches.is_shifted()), "dense_logistic")?;
    let most = kernel.resident_groups.min(affordable(blocks, length));
    let shares = Shares::deal(launches, blocks, tiling.rows(), most)?;
    launches.merged(shares.count, 0, length, |launches, partials| {
        let args =
            [shares.spans, shares.starts, Long(cols), launches.coefficients(0), launches.shift(), partials];
        // SAFETY: the tiling covers `cols`, and each group has one partial of `cols + 2` sums.
        unsafe { launches.add(kernel, shares.count, &args) }
    })
}
